"""The tables over all the cases of a study. They are written a case at a time, so memory does not grow with it."""

from collections.abc import Sequence
from pathlib import Path

from airwaytree.study.batch import agreement
from airwaytree.study.batch.result import HOW_IT_WENT, WHO, CaseResult
from airwaytree.study.digests import digest
from airwaytree.study.inputs.case import stored_measure
from airwaytree.study.results import layout
from airwaytree.study.results.folder import RECORD, ResultFolder
from airwaytree.study.settings import Settings
from airwaytree.study.spreadsheet import write_rows
from airwaytree.study.summary import column_names


def write_cohort(
    study: ResultFolder, results: Sequence[CaseResult], settings: Settings, report: bool, workers: int
) -> list[Path]:
    """Write the study's own files, unless they are up to date. Returns where users' changed ones have gone."""
    cases = [result for result in results if result.outcome.status != "skipped"]
    skipped = {result.stamp: result.outcome.message for result in results if result.outcome.status == "skipped"}
    repeated = agreement.repeated_scans(cases)
    fingerprint = digest([(r.case, r.folder.name, r.stamp, r.succeeded or r.outcome.message) for r in results])
    optional = {layout.REPRODUCIBILITY: repeated, layout.COHORT_PAGE: report}
    if study.is_current(fingerprint, [layout.COHORT, layout.BRONCHI_TABLE, *filter(optional.get, optional)]):
        return []

    case_columns, bronchus_columns = _columns(cases, settings)
    with study.staging() as staged:
        write_rows(staged / layout.COHORT, case_columns, (result.row() for result in cases))
        write_rows(
            staged / layout.BRONCHI_TABLE, bronchus_columns, (row for result in cases for row in result.bronchi())
        )
        percents = agreement.compare_scans(repeated, study.record.get("subjects", {}), workers)
        agreement_rows = list(agreement.agreement_rows(repeated, percents))
        if repeated:
            write_rows(staged / layout.REPRODUCIBILITY, agreement.COLUMNS, agreement_rows)
        if report:
            from airwaytree.report.cohort_page import write_cohort_page

            write_cohort_page(staged / layout.COHORT_PAGE, cases, agreement_rows)
        if _would_shorten(study, cases):
            study.withdraw()
        record = {"study": {"cases": len(cases)}, "fingerprint": fingerprint, "skipped": skipped, "subjects": percents}
        return study.publish(staged, record)


def _columns(cases: Sequence[CaseResult], settings: Settings) -> tuple[list[str], list[str]]:
    """All successes have the same columns, and reading one saves analyzing a tree here."""
    if example := next((result for result in cases if result.succeeded), None):
        return list(example.row()), list(next(iter(example.bronchi()), WHO))
    of_case, of_bronchus = column_names(settings)
    return [*WHO, *HOW_IT_WENT, *of_case], [*WHO, *of_bronchus]


def left_out(study: ResultFolder, cases: Sequence[CaseResult]) -> set[str]:
    """The folders of earlier cases that are not among these."""
    return {record.parent.name for record in study.path.glob(f"*/{RECORD}")} - {case.folder.name for case in cases}


def _would_shorten(study: ResultFolder, cases: Sequence[CaseResult]) -> bool:
    before = stored_measure(study.record.get("study", {}), "cases") or 0
    return len(cases) < before and bool(left_out(study, cases))
