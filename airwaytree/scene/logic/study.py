"""A study's cases in the scene, and their corrections.json, which Slicer shares with scripts and the command."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from airwaytree.errors import InputError
from airwaytree.scene.case import SceneCase
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.stored import Choices, unpacked
from airwaytree.study import Analysis, read_corrections, write_corrections
from airwaytree.study.folder import COHORT, CORRECTIONS, TREE, ResultFolder
from airwaytree.tree import Correction, read_stored_tree

SAME_TREE_MM = 1.0  # a later release may move a centerline by a voxel; another patient's lies centimetres away


class StudyCase(NamedTuple):
    folder: Path
    lowest_confidence: float | None  # of its segmental bronchi; None where its names were withheld


def study_cases(folder: str | Path) -> list[StudyCase]:
    """The finished cases in a folder that `analyze` wrote: those without names first, and then the least sure."""
    table = Path(folder).resolve() / COHORT
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["status"] == "ok"]
        figures = {Path(row["folder"]).name: row["lowest_segment_confidence"] for row in rows}
        cases = [StudyCase(table.parent / name, float(text) if text else None) for name, text in figures.items()]
    except (FileNotFoundError, KeyError, TypeError, ValueError, csv.Error) as error:
        message = _("{folder} has no {table} as analyze writes it. Choose the folder of a study's results.")
        raise InputError(message.format(folder=folder, table=COHORT)) from error
    if not cases:
        raise InputError(_("No case in {table} was analyzed.").format(table=table))
    return sorted(cases, key=lambda case: case.lowest_confidence or 0)


def corrections_file(case: SceneCase) -> Path | None:
    """The corrections.json of a case that came from a study, or None.

    A scene.mrb holds no path: its folder is where it was opened from, so a study can be moved or copied. The folder is
    then remembered, for a scene that is saved elsewhere. It counts only if its tree is this case's.
    """
    if case.inputs.airways is not None:
        return None
    opened_from, remembered = Path(case.scene.GetRootDirectory()), case.node.GetParameter("study_folder")
    folders = [opened_from, opened_from.parent / Path(case.name).name] if case.scene.GetRootDirectory() else []
    if case.node.GetParameter("opened_for_review"):  # it came from no scene file
        folders = []
    for folder in [*folders, *([Path(remembered)] if remembered else [])]:
        if _holds_the_tree_of(case, folder):
            case.node.SetParameter("study_folder", str(folder))
            return folder / CORRECTIONS
    return None


def _holds_the_tree_of(case: SceneCase, folder: Path) -> bool:
    results = ResultFolder(folder)
    if "case" not in results.record or not (folder / TREE).is_file():
        return False
    own, stored = unpacked(case.packed).tree, read_stored_tree(results.tree()).tree
    return own is not None and bool(np.median(KDTree(own.points).query(stored.points)[0]) < SAME_TREE_MM)


def merged_with_file(choices: Choices, path: Path) -> Choices:
    """The scene's corrections, with what others have added to the file or taken out of it since we last saw it."""
    listed = read_corrections(path.parent)  # which also has pins that were typed into its tree.json
    withdrawn = set(choices.in_file) - set(listed)
    added = tuple(one for one in listed if one not in choices.in_file and one not in choices.corrections)
    steps = [tuple(one for one in step if one not in withdrawn) for step in choices.steps]
    unsaved = next((n for n, step in enumerate(steps) if not set(step) <= set(choices.in_file)), len(steps))
    steps.insert(unsaved, added)  # of two pins that contradict the later wins, and the user's new one is the latest
    merged = replace(choices, steps=tuple(filter(None, steps)), from_others=(*choices.from_others, *added))
    return replace(merged, in_file=tuple(merged.corrections))


def write_in_order(path: Path, corrections: list[Correction], analysis: Analysis | None = None) -> None:
    """A file lists each correction once. One that was made twice stands where it was last made, so that it wins."""
    write_corrections(path, list(dict.fromkeys(corrections[::-1]))[::-1], analysis)
