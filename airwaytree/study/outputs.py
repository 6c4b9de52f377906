"""Writes one analysis as files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError
from airwaytree.images import write_segmentation
from airwaytree.images.lungs import write_lungs
from airwaytree.images.writing import write_masks
from airwaytree.morphometry.stenoses import stenosis_table
from airwaytree.storage import write_table
from airwaytree.study.analysis import Analysis, provenance
from airwaytree.study.corrections import as_applied, case_entries, read_corrections, write_corrections
from airwaytree.study.folder import (
    BIFURCATIONS,
    BRANCHES,
    CORRECTIONS,
    LABELS,
    LUNG_SEGMENTS,
    LUNG_TABLE,
    LUNGS,
    STENOSES,
    TREE,
    ResultFolder,
)
from airwaytree.study.segmentation import segmentation_of
from airwaytree.tree import write_tree


def write_case(folder: str | Path, analysis: Analysis) -> list[Path]:
    """Write tree.json, the tables, corrections.json and, for a mask, labels.seg.nrrd into `folder`.

    Nothing of a user's is lost. A result that was changed, or a corrections.json that holds more than the analysis has
    had, moves to `kept/`. Returns the new paths of such files.
    """
    results = ResultFolder(Path(folder))
    with results.staging() as staged:
        write_files(staged, analysis, {})
        moved = [results.keep(tree.name) for tree in results.edited_trees()]
        if not _holds_no_more(results, analysis):
            moved.append(results.keep(CORRECTIONS))
        write_corrections(results.path, analysis.corrections, analysis)
        applied = as_applied(case_entries(results, lambda: analysis))
        return moved + results.publish(staged, {"case": results.record.get("case", {}) | {"applied": applied}})


def _holds_no_more(results: ResultFolder, analysis: Analysis) -> bool:
    try:
        return set(read_corrections(results.path)) <= set(analysis.corrections)
    except InputError:
        return False


def write_files(folder: Path, analysis: Analysis, header: Mapping[str, Any]) -> None:
    write_named_tree(folder / TREE, analysis, header)
    write_table(folder / BRANCHES, analysis.branch_table())
    write_table(folder / BIFURCATIONS, analysis.bifurcation_table())
    write_table(folder / STENOSES, stenosis_table(analysis.stenoses, analysis.tree))
    if analysis.extraction:
        write_segmentation(folder / LABELS, analysis.extraction.mask, *segmentation_of(analysis))
    if lungs := analysis.lungs:
        divided = analysis.lung_segments
        write_lungs(folder / LUNGS, replace(lungs, fissures=divided.fissures) if divided else lungs)
        if divided:
            write_masks(folder / LUNG_SEGMENTS, divided.masks())
            write_table(folder / LUNG_TABLE, divided.table())


def write_named_tree(path: Path, analysis: Analysis, header: Mapping[str, Any]) -> None:
    """The tree is stored without its deleted branches, so their points go under "deleted", not "corrections".

    Applied to this tree a second time, a deletion could hit a neighbour.
    """
    pins = [correction for correction in analysis.corrections if correction.action != "delete"]
    header = {
        **header,
        "made_by": provenance(analysis),
        "names_withheld": analysis.naming.withheld,
        "deleted": [correction.point for correction in analysis.corrections if correction.action == "delete"],
    }
    write_tree(path, analysis.tree, analysis.columns(), pins, header)
