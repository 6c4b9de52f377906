"""The tables over all the cases of a study. They are written a case at a time, so they are never held whole."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from airwaytree.rules import bundled_model
from airwaytree.storage import Row, write_rows
from airwaytree.study import comparisons, reproducibility
from airwaytree.study import folder as names
from airwaytree.study.case import stored_measure
from airwaytree.study.digests import digest, release_digest
from airwaytree.study.folder import RECORD, ResultFolder
from airwaytree.study.settings import Settings
from airwaytree.study.summary import BRONCHUS_COLUMNS, case_columns
from airwaytree.study.task import WHO, CaseResult


def write_cohort(
    study: ResultFolder, results: Sequence[CaseResult], settings: Settings, report: bool, workers: int
) -> list[Path]:
    """Write the study's own files, unless they are up to date. Returns where users' changed ones have gone."""
    cases = [result for result in results if result.outcome.status != "skipped"]
    skipped = {result.stamp: result.outcome.message for result in results if result.outcome.status == "skipped"}
    repeated = reproducibility.repeated_scans(cases)
    fingerprint = digest([(r.case, r.folder.name, r.stamp, r.succeeded or r.outcome.message) for r in results])
    optional = {names.REPRODUCIBILITY: repeated, names.COHORT_PAGE: report}
    wanted = [names.COHORT, names.BRONCHI_TABLE, *names.TIDY_TABLES, *filter(optional.get, optional)]
    if study.is_current(fingerprint, wanted):
        return []

    with study.staging() as staged:
        columns = ["input", "status", *case_columns(len(settings.model or bundled_model()))]
        _write(staged / names.COHORT, cases, lambda result: [result.row()], columns)
        _write(staged / names.BRONCHI_TABLE, cases, CaseResult.bronchi, BRONCHUS_COLUMNS)
        for name in names.TIDY_TABLES:
            _write(staged / name, cases, partial(CaseResult.tidy, table=name))
        percents = reproducibility.compare_scans(repeated, study.record.get("subjects", {}), workers)
        agreement = list(reproducibility.agreement_rows(repeated, percents))
        if repeated:
            write_rows(staged / names.REPRODUCIBILITY, reproducibility.COLUMNS, agreement)
        compared, cautions = comparisons.compare(list(_scans(cases)))
        if compared:
            write_rows(staged / names.COMPARISONS, comparisons.COLUMNS, compared)
        if report:
            from airwaytree.report.cohort_page import write_cohort_page

            write_cohort_page(staged / names.COHORT_PAGE, cases, agreement, compared, cautions)
        if _would_shorten(study, cases):
            study.withdraw()
        about = {"cases": len(cases), "cautions": cautions, "command": _command(cases, settings, report)}
        record = {"study": about, "fingerprint": fingerprint, "skipped": skipped, "subjects": percents}
        return study.publish(staged, record)


def _write(
    path: Path, cases: Sequence[CaseResult], rows_of: Callable[[CaseResult], list[Row]], columns: Sequence[str] = ()
) -> None:
    """Who each row is of, the table's own columns (by default the first row's), and the manifest's other columns."""
    ours = list(dict.fromkeys([*WHO, *(columns or next(filter(None, map(rows_of, cases)), [{}])[0])]))
    headings = dict.fromkeys(heading for result in cases for heading, _ in result.case.extras)
    theirs = {heading: f"manifest_{heading}" if heading in ours else heading for heading in headings}

    def rows() -> Iterator[Row]:
        for result in cases:
            extras = {theirs[heading]: value for heading, value in result.case.extras}
            yield from (row | extras for row in rows_of(result))

    write_rows(path, [*ours, *theirs.values()], rows())


def _scans(cases: Sequence[CaseResult]) -> Iterator[comparisons.Scan]:
    for result in cases:
        if result.succeeded and (result.case.group or result.case.visit):
            stated = {f"manifest_{heading.casefold()}": value for heading, value in result.case.extras}
            yield comparisons.Scan.of(result.row() | stated, result.bronchi())


def _command(cases: Sequence[CaseResult], settings: Settings, report: bool) -> dict[str, Any]:
    """What `update_study` needs to run the study again."""
    plain = {key: value for key, value in vars(settings).items() if key not in ("atlas", "model")}
    command = {"cases": [vars(result.case.absolute()) for result in cases], "settings": plain, "report": report}
    return json.loads(
        json.dumps(
            command | {"release": release_digest(), "bundled": not (settings.atlas or settings.model)}, default=str
        )
    )


def left_out(study: ResultFolder, cases: Sequence[CaseResult]) -> set[str]:
    """The folders of earlier cases that are not among these."""
    return {record.parent.name for record in study.path.glob(f"*/{RECORD}")} - {case.folder.name for case in cases}


def _would_shorten(study: ResultFolder, cases: Sequence[CaseResult]) -> bool:
    before = stored_measure(study.record.get("study", {}), "cases") or 0
    return len(cases) < before and bool(left_out(study, cases))
