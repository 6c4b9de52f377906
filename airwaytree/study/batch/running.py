"""A whole study: every case that needs doing, and then the tables over all of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airwaytree import __version__
from airwaytree.errors import InputError
from airwaytree.study.batch.attempt import run_task
from airwaytree.study.batch.cohort import left_out, write_cohort
from airwaytree.study.batch.places import choose_folders, identities
from airwaytree.study.batch.result import CaseResult
from airwaytree.study.batch.task import Outcome, SceneWriter, Task
from airwaytree.study.digests import digest, file_digest
from airwaytree.study.inputs.case import Case
from airwaytree.study.inputs.finding import Inputs, as_list, find_cases
from airwaytree.study.results import layout
from airwaytree.study.results.folder import ResultFolder, locked
from airwaytree.study.settings import DEFAULTS, Settings
from airwaytree.study.workers import run_tasks

_BUNDLED_DATA = Path(__file__).parents[2] / "data"


@dataclass(frozen=True)
class Study:
    cases: list[CaseResult]  # in the order of the inputs, without files that turned out to be no masks
    remarks: list[str]  # what the user should hear, apart from failures

    @property
    def failed(self) -> list[CaseResult]:
        return [result for result in self.cases if result.outcome.status == "failed"]


def run_study(
    inputs: Inputs,
    out: str | Path,
    settings: Settings = DEFAULTS,
    *,
    report: bool = False,
    write_scene: SceneWriter | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, message: None,
) -> Study:
    """Analyze masks, trees, folders and manifests into `out`, skipping what is up to date.

    With `workers`, or the address of a Dask `scheduler`, other processes do the work.
    """
    inputs, out = as_list(inputs), Path(out)
    _check_output(inputs, out)
    cases = find_cases(inputs, out)
    bundled = [file_digest(path) for path in sorted(_BUNDLED_DATA.rglob("*")) if path.is_file()]
    maker = digest([__version__, settings, bundled])
    with locked(out):
        keys, study = identities(cases), ResultFolder(out)
        tasks = [
            Task(case.absolute(), key, (out / name).absolute(), settings, maker, report, write_scene)
            for case, key, name in zip(cases, keys, choose_folders(cases, keys, out), strict=True)
        ]
        stamps = {task.key: task.stamp() for task in tasks}
        outcomes = {task.key: known for task in tasks if (known := _known_outcome(task, stamps[task.key], study))}
        waiting = [task for task in tasks if task.key not in outcomes]

        progress(len(outcomes), len(tasks), "Starting")
        for task, result in run_tasks(run_task, waiting, workers if len(tasks) > 1 else 0, scheduler):
            outcomes[task.key] = _settle(task, result, stamps[task.key])
            progress(len(outcomes), len(tasks), task.case.name)

        results = [CaseResult(c, t.folder, outcomes[t.key], stamps[t.key]) for c, t in zip(cases, tasks, strict=True)]
        analyzed = [result for result in results if result.outcome.status != "skipped"]
        if not analyzed:
            raise InputError(f"There are no masks or trees among the inputs. {results[0].outcome.message}")
        moved = write_cohort(study, results, settings, report, workers)
    return Study(analyzed, _remarks(results, study) + [f"Your changed file is now {path}." for path in moved])


def _check_output(inputs: Sequence[str | Path | Case], out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder to write the results into.")
    if "case" in ResultFolder(out).record:
        raise InputError(f"{out} holds the results of one case. Give the study's folder, or a new one.")
    tables = {(out / name).resolve() for name in layout.STUDY_FILES}
    for path in inputs:
        if not isinstance(path, Case) and Path(path).resolve() in tables:
            raise InputError(f"{path} would be replaced by the results. Rename it, or choose another output folder.")


def _known_outcome(task: Task, stamp: str | None, study: ResultFolder) -> Outcome | None:
    if task.is_current(stamp):
        return Outcome("current")
    reason = study.record.get("skipped", {}).get(stamp)
    return Outcome("skipped", str(reason)) if reason and task.case.scanned else None


def _settle(task: Task, result: Outcome | BaseException, stamp: str | None) -> Outcome:
    if not isinstance(result, Outcome):
        result = Outcome(
            "failed",
            f"The worker analyzing {task.case.source.name} died ({type(result).__name__}). "
            "If memory ran out, run again with fewer workers.",
        )
    results = ResultFolder(task.folder)
    if result.status == "failed" and not (stamp and results.record.get("stamp") == stamp):
        with suppress(OSError):  # such as the full disk that failed the case
            results.withdraw()
    return result._replace(message=" ".join(result.message.split()))


def _remarks(results: list[CaseResult], study: ResultFolder) -> list[str]:
    done = [result for result in results if result.outcome.status == "done"]
    remarks = [f"{result.case.name}: {result.outcome.message}" for result in done if result.outcome.message]
    remarks += [f"Skipped: {r.outcome.message}" for r in results if r.outcome.status == "skipped"]
    if others := left_out(study, results):
        remarks.append(
            f"{layout.COHORT} leaves out {len(others)} earlier case(s) in {study.path}. Give all the inputs in one "
            "command for a table of them all; finished cases are not analyzed again."
        )
    return remarks
