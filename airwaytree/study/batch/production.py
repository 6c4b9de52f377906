"""Analyzes one case of a study and puts its results in place."""

import threading
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError
from airwaytree.morphometry.ratios import lung_volume_mm3
from airwaytree.report import write_report
from airwaytree.study.analysis import Analysis, analyze
from airwaytree.study.batch.task import Task
from airwaytree.study.checks import ABOUT_INPUTS
from airwaytree.study.inputs.case import stored_measure
from airwaytree.study.inputs.tree_file import all_corrections, read_tree_input, unpinned_notes
from airwaytree.study.outputs import write_files
from airwaytree.study.results import layout
from airwaytree.study.results.folder import ResultFolder
from airwaytree.study.summary import bronchus_rows, case_row
from airwaytree.tree import Note, read_stored_tree

_DRAWING = threading.Lock()  # a cluster's worker may have several threads, but a process has one Slicer scene


def produce(task: Task, results: ResultFolder, edits: list[Path], record: dict[str, Any]) -> str:
    """Returns what the user should hear about their own files, if anything."""
    case, tree_name = task.case, layout.free_tree_name(edits)
    analysis = _analyze_with_edits(task, edits, tree_name)
    lung_volume = _lung_volume(task, analysis)
    header: dict[str, Any] = {"case": case.name, "subject": case.subject, "visit": case.visit, "group": case.group}
    header |= {"height_cm": analysis.settings.height_cm, "lung_volume_mm3": lung_volume}
    record = record | {"row": case_row(analysis, lung_volume), "bronchi": bronchus_rows(analysis)}
    with results.staging() as staged:
        write_files(staged, analysis, tree_name, header)
        with _DRAWING:
            if task.report:
                write_report(staged / layout.REPORT, analysis, case.name, lung_volume)
            if task.write_scene:
                task.write_scene(staged / layout.SCENE, analysis, task.folder.name)  # a name that is safe in files
        moved = results.publish(staged, record)
    messages = [note.message for note in analysis.notes if note.flag in ABOUT_INPUTS]
    return " ".join(messages + [f"Your changed file is now {path}." for path in moved])


def _analyze_with_edits(task: Task, edits: list[Path], tree_name: str) -> Analysis:
    corrections, unpinned = [], []
    try:
        for path in edits:
            stored = read_tree_input(path)
            corrections += all_corrections(path, stored)
            unpinned += unpinned_notes(path, stored)
    except InputError as error:
        raise InputError(f"Your corrections in {task.folder} cannot be applied: {error}") from error
    analysis = analyze(task.case.source, task.case.settings(task.settings), list(dict.fromkeys(corrections)))
    if not edits:
        return analysis
    note = Note(
        "tree-edited",
        f"Your edited {' and '.join(path.name for path in edits)} was left as it is. Only pinned names and listed "
        f"deletions carry over to {tree_name} and the other results. {analysis.applied()}",
    )
    return analysis.with_notes([note, *unpinned])


def _lung_volume(task: Task, analysis: Analysis) -> float | None:
    if task.case.lung_mask:
        return lung_volume_mm3(task.case.lung_mask, analysis.tree)
    return stored_measure(read_stored_tree(task.case.source).header, "lung_volume_mm3") if task.case.is_tree else None
