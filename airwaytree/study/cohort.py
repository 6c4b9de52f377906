"""The tables over all the cases of a study. They are written a case at a time, so memory does not grow with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from airwaytree.study import layout
from airwaytree.study.case import Case, stored_measure
from airwaytree.study.digests import digest
from airwaytree.study.folder import RECORD, ResultFolder
from airwaytree.study.spreadsheet import Row, write_rows
from airwaytree.study.task import Outcome

_WHO = ["case", "folder", "subject", "visit", "group"]


@dataclass(frozen=True)
class CaseResult:
    case: Case
    folder: Path
    outcome: Outcome
    stamp: str | None

    @property
    def succeeded(self) -> bool:
        return self.outcome.status in ("done", "current")

    def who(self) -> Row:
        case = self.case
        return dict(zip(_WHO, [case.name, self.folder.name, case.subject, case.visit, case.group], strict=True))

    def row(self) -> Row:
        """Its row of cohort.csv."""
        row = self.who() | {"input": str(self.case.source)}
        if not self.succeeded:
            return row | {"status": "failed", "reason": self.outcome.message}
        return row | {"status": "ok"} | ResultFolder(self.folder).record.get("row", {})

    def bronchi(self) -> list[Row]:
        """Its rows of bronchi.csv."""
        rows = ResultFolder(self.folder).record.get("bronchi", []) if self.succeeded else []
        return [self.who() | row for row in rows]


def write_cohort(study: ResultFolder, results: Sequence[CaseResult], report: bool) -> list[Path]:
    """Write the study's own files, unless they are up to date. Returns where users' changed ones have gone."""
    cases = [result for result in results if result.outcome.status != "skipped"]
    skipped = {result.stamp: result.outcome.message for result in results if result.outcome.status == "skipped"}
    repeated = _repeated_scans(cases)
    fingerprint = digest([(r.case, r.folder.name, r.stamp, r.succeeded or r.outcome.message) for r in results])
    optional = {layout.REPRODUCIBILITY: repeated, layout.COHORT_PAGE: report}
    if study.is_current(fingerprint, [layout.COHORT, layout.BRONCHI_TABLE, *filter(optional.get, optional)]):
        return []

    example = next((result for result in cases if result.succeeded), cases[0])  # all successes have the same columns
    with study.staging() as staged:
        write_rows(staged / layout.COHORT, list(example.row()), (result.row() for result in cases))
        columns = list(next(iter(example.bronchi()), _WHO))
        write_rows(staged / layout.BRONCHI_TABLE, columns, (row for result in cases for row in result.bronchi()))
        agreement = list(_reproducibility_rows(repeated))
        if repeated:
            columns = ["scope", "group", "subject", "bronchus", "subjects", "reproducibility_percent"]
            write_rows(staged / layout.REPRODUCIBILITY, columns, agreement)
        if report:
            from airwaytree.study.report.cohort_page import write_cohort_page

            write_cohort_page(staged / layout.COHORT_PAGE, cases, agreement)
        if _would_shorten(study, cases):
            study.withdraw()
        return study.publish(staged, {"study": {"cases": len(cases)}, "fingerprint": fingerprint, "skipped": skipped})


def left_out(study: ResultFolder, cases: Sequence[CaseResult]) -> set[str]:
    """The folders of earlier cases that are not among these."""
    return {record.parent.name for record in study.path.glob(f"*/{RECORD}")} - {case.folder.name for case in cases}


def _would_shorten(study: ResultFolder, cases: Sequence[CaseResult]) -> bool:
    before = stored_measure(study.record.get("study", {}), "cases") or 0
    return len(cases) < before and bool(left_out(study, cases))


def _repeated_scans(cases: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    by_subject = defaultdict(list)
    for result in cases:
        if result.succeeded and result.case.subject:
            by_subject[result.case.subject].append(result)
    return {subject: scans for subject, scans in by_subject.items() if len(scans) > 1}


def _reproducibility_rows(repeated: dict[str, list[CaseResult]]) -> Iterator[Row]:
    """A row a subject; then, for each group and the whole study, means over subjects, overall and by bronchus."""
    pools: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for subject, scans in repeated.items():
        percents = _reproducibility(scans)
        group = " / ".join(dict.fromkeys(scan.case.group for scan in scans if scan.case.group))
        for bronchus, percent in percents.items():
            for pool in [("study", ""), ("group", group)] if group else [("study", "")]:
                pools[pool][bronchus].append(percent)
            if bronchus in ("all", "segments"):
                yield _agreement("subject", group, subject, bronchus, [percent])
    for (scope, group), by_bronchus in sorted(pools.items()):
        yield from (_agreement(scope, group, "", bronchus, values) for bronchus, values in by_bronchus.items())


def _reproducibility(scans: list[CaseResult]) -> dict[str, float]:
    from airwaytree.labeling import LabelledTree, reproducibility
    from airwaytree.labeling.nomenclature import SEGMENTS
    from airwaytree.tree import read_stored_tree

    stored = [read_stored_tree(path) for scan in scans if (path := layout.newest_tree(ResultFolder(scan.folder)))]
    named = [LabelledTree.from_columns(s.tree, s.columns) for s in stored if any(s.columns.get("segment", ()))]
    percents = reproducibility(named) if len(named) > 1 else {}
    means = {"all": list(percents.values()), "segments": [percents[code] for code in SEGMENTS if code in percents]}
    return {name: fmean(values) for name, values in means.items() if values} | percents


def _agreement(scope: str, group: str, subject: str, bronchus: str, percents: list[float]) -> Row:
    who = {"scope": scope, "group": group, "subject": subject, "bronchus": bronchus}
    return who | {"subjects": len(percents), "reproducibility_percent": round(fmean(percents), 1)}
