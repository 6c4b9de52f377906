"""Does one task, in whichever process it was sent to."""

import os
from functools import cache

from airwaytree.errors import InputError
from airwaytree.images import NotAMaskError
from airwaytree.study.batch.production import produce
from airwaytree.study.batch.task import Outcome, Task
from airwaytree.study.digests import file_digest, input_digest, input_stamp
from airwaytree.study.results import layout
from airwaytree.study.results.folder import ResultFolder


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

    return Outcome("done", produce(task, results, edits, record))
