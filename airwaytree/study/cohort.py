"""The tables over all the cases of a study. They are written a case at a time, so memory does not grow with it."""

from collections.abc import Sequence
from pathlib import Path

from airwaytree.rules import bundled_model
from airwaytree.storage import write_rows
from airwaytree.study import folder as names
from airwaytree.study import reproducibility
from airwaytree.study.case import stored_measure
from airwaytree.study.digests import digest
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
    if study.is_current(fingerprint, [names.COHORT, names.BRONCHI_TABLE, *filter(optional.get, optional)]):
        return []

    columns = [*WHO, "input", "status", *case_columns(len(settings.model or bundled_model()))]
    with study.staging() as staged:
        write_rows(staged / names.COHORT, columns, (result.row() for result in cases))
        write_rows(
            staged / names.BRONCHI_TABLE,
            [*WHO, *BRONCHUS_COLUMNS],
            (row for result in cases for row in result.bronchi()),
        )
        percents = reproducibility.compare_scans(repeated, study.record.get("subjects", {}), workers)
        agreement_rows = list(reproducibility.agreement_rows(repeated, percents))
        if repeated:
            write_rows(staged / names.REPRODUCIBILITY, reproducibility.COLUMNS, agreement_rows)
        if report:
            from airwaytree.report.cohort_page import write_cohort_page

            write_cohort_page(staged / names.COHORT_PAGE, cases, agreement_rows)
        if _would_shorten(study, cases):
            study.withdraw()
        record = {"study": {"cases": len(cases)}, "fingerprint": fingerprint, "skipped": skipped, "subjects": percents}
        return study.publish(staged, record)


def left_out(study: ResultFolder, cases: Sequence[CaseResult]) -> set[str]:
    """The folders of earlier cases that are not among these."""
    return {record.parent.name for record in study.path.glob(f"*/{RECORD}")} - {case.folder.name for case in cases}


def _would_shorten(study: ResultFolder, cases: Sequence[CaseResult]) -> bool:
    before = stored_measure(study.record.get("study", {}), "cases") or 0
    return len(cases) < before and bool(left_out(study, cases))
