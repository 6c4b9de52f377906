"""The reproducibility of names between each subject's scans, and its means by group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from airwaytree.errors import InputError
from airwaytree.labeling import LabelledTree, reproducibility
from airwaytree.labeling.nomenclature import SEGMENTS
from airwaytree.storage import Row
from airwaytree.study.digests import digest
from airwaytree.study.folder import ResultFolder
from airwaytree.study.task import CaseResult
from airwaytree.study.workers import run_tasks
from airwaytree.tree import read_stored_tree

COLUMNS = ["scope", "group", "subject", "bronchus", "subjects", "reproducibility_percent"]
MEANS = ("all", "segments")
LEAST_SUBJECTS_FOR_WORKERS = 8  # fewer are done sooner than a worker starts

Scans = list[CaseResult]
Percents = dict[str, float]  # a bronchus's code, or one of MEANS -> its reproducibility


def repeated_scans(cases: Sequence[CaseResult]) -> dict[str, Scans]:
    """The scans of each subject that has several, under a digest that changes when any of them does."""
    by_subject = defaultdict(list)
    for result in cases:
        if result.succeeded and result.case.subject:
            by_subject[result.case.subject].append(result)
    return {digest([scan.stamp for scan in scans]): scans for scans in by_subject.values() if len(scans) > 1}


def compare_scans(repeated: dict[str, Scans], known: dict[str, Percents], workers: int) -> dict[str, Percents]:
    """Per subject, from `known` where an earlier run has worked it out."""
    waiting = [(key, [scan.folder for scan in scans]) for key, scans in repeated.items() if key not in known]
    percents = dict(known)
    for (key, _), result in run_tasks(_compare, waiting, workers if len(waiting) >= LEAST_SUBJECTS_FOR_WORKERS else 0):
        if isinstance(result, BaseException):
            raise InputError(f"Comparing the scans of {repeated[key][0].case.subject} failed ({result!r}). Run again.")
        percents[key] = result
    return {key: percents[key] for key in repeated}


def agreement_rows(repeated: dict[str, Scans], percents: dict[str, Percents]) -> Iterator[Row]:
    """Each subject's means; then, for each group and the whole study, means over subjects, also by bronchus."""
    pools: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for key, scans in repeated.items():
        group = " / ".join(dict.fromkeys(scan.case.group for scan in scans if scan.case.group))
        for bronchus, percent in percents[key].items():
            for pool in [("study", ""), ("group", group)] if group else [("study", "")]:
                pools[pool][bronchus].append(percent)
            if bronchus in MEANS:
                yield _row("subject", group, scans[0].case.subject, bronchus, [percent])
    for (scope, group), by_bronchus in sorted(pools.items()):
        yield from (_row(scope, group, "", bronchus, values) for bronchus, values in by_bronchus.items())


def _compare(task: tuple[str, list[Path]]) -> Percents:
    stored = [read_stored_tree(ResultFolder(folder).tree()) for folder in task[1]]
    named = [LabelledTree.from_columns(s.tree, s.columns) for s in stored if any(s.columns.get("segment", ()))]
    percents = reproducibility(named) if len(named) > 1 else {}
    pools = list(percents.values()), [percents[code] for code in SEGMENTS if code in percents]
    return {name: fmean(values) for name, values in zip(MEANS, pools, strict=True) if values} | percents


def _row(scope: str, group: str, subject: str, bronchus: str, percents: list[float]) -> Row:
    return dict(zip(COLUMNS, [scope, group, subject, bronchus, len(percents), round(fmean(percents), 1)], strict=True))
