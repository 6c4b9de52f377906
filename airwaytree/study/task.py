"""One case of a study as a unit of work, and whether it still needs doing."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from airwaytree.centerline import NotAMaskError
from airwaytree.errors import InputError
from airwaytree.study import layout
from airwaytree.study.case import Case
from airwaytree.study.digests import digest, file_digest, input_digest, input_stamp
from airwaytree.study.folder import ResultFolder
from airwaytree.study.settings import Settings

if TYPE_CHECKING:
    from airwaytree.study.analysis import Analysis

SceneWriter = Callable[[Path, "Analysis", str], object]  # the file, the analysis and the case's name


class Outcome(NamedTuple):
    status: Literal["done", "current", "skipped", "failed"]
    message: str = ""  # why it failed or was skipped, or what became of a user's files


@dataclass(frozen=True)
class Task:
    case: Case  # with absolute paths, since a worker may be on another machine
    key: str
    folder: Path
    settings: Settings
    maker: str  # digest of the version, the study's settings, the atlas and the model
    report: bool
    write_scene: SceneWriter | None

    def wanted_files(self, edits: list[Path]) -> list[str]:
        optional = {layout.LABELS: not self.case.is_tree, layout.REPORT: self.report, layout.SCENE: self.write_scene}
        always = [layout.free_tree_name(edits), layout.BRANCHES, layout.BIFURCATIONS]
        return always + [name for name, wanted in optional.items() if wanted]

    def fingerprint(self, edits: list[Path], of_input: Callable[[Path], str]) -> str:
        """Of everything that the results depend on."""
        case = self.case
        inputs = [of_input(path) for path in (case.source, case.lung_mask) if path]
        given = [case.name, case.subject, case.visit, case.group, case.labels, case.height_cm, case.problem]
        return digest([self.maker, given, inputs, [(path.name, file_digest(path)) for path in edits]])

    def stamp(self) -> str | None:
        """A fingerprint that needs no input to be read. None if one is missing."""
        try:
            return self.fingerprint(layout.users_trees(ResultFolder(self.folder)), input_stamp)
        except OSError:
            return None

    def is_current(self, stamp: str | None) -> bool:
        results = ResultFolder(self.folder)
        return (
            stamp is not None
            and stamp == results.record.get("stamp")
            and results.is_current(results.record.get("fingerprint"), self.wanted_files(layout.users_trees(results)))
        )


def run_task(task: Task) -> Outcome:
    """Never raises: whatever goes wrong is this case's failure alone."""
    source = task.case.source
    try:
        return _run(task)
    except NotAMaskError as error:
        is_lung_mask = task.case.lung_mask is not None
        was_a_case = "case" in ResultFolder(task.folder).record
        return Outcome("skipped" if task.case.scanned and not (is_lung_mask or was_a_case) else "failed", str(error))
    except InputError as error:
        return Outcome("failed", str(error))
    except OSError as error:
        return Outcome("failed", f"{error.filename or source.name}: {error.strerror or error}. Check the path.")
    except Exception as error:
        return Outcome("failed", f"{source.name} could not be analyzed ({type(error).__name__}: {error}).")


def _run(task: Task) -> Outcome:
    case = task.case
    if case.problem:
        raise InputError(case.problem)
    for path in filter(None, (case.source, case.lung_mask)):
        if path.resolve().parent == task.folder.resolve() and layout.is_output(path.resolve().name):
            raise InputError(f"{path} would be replaced by its own results. Choose another output folder.")

    results = ResultFolder(task.folder)
    edits = layout.users_trees(results)
    stamp = task.fingerprint(edits, input_stamp)  # before reading, so that a change during the run shows next time
    content_of = cache(input_digest)
    fingerprint = task.fingerprint(edits, content_of)
    about = {
        "key": task.key,
        "subject": case.subject,
        "visit": case.visit,
        "group": case.group,
        "height_cm": case.height_cm,
        "source": os.path.realpath(case.source),
        "content": content_of(case.source),
        "edits": [file_digest(path) for path in edits],
    }
    record = {"case": about, "stamp": stamp, "fingerprint": fingerprint}
    if results.is_current(fingerprint, task.wanted_files(edits)):  # the input was only copied or touched
        results.amend(record)
        return Outcome("current")

    from airwaytree.study.production import produce

    return Outcome("done", produce(task, results, edits, record))
