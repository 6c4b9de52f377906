"""Writes one analysis as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airwaytree.images import write_segmentation
from airwaytree.study.analysis import Analysis
from airwaytree.study.provenance import provenance
from airwaytree.study.results import layout
from airwaytree.study.results.folder import ResultFolder
from airwaytree.study.segmentation import segmentation_of
from airwaytree.study.spreadsheet import write_table
from airwaytree.tree import write_tree


def write_case(folder: str | Path, analysis: Analysis) -> list[Path]:
    """Write tree.json, the two tables and, for a mask, labels.seg.nrrd.

    A file that a user has changed is never lost: it moves to `kept/`, and its new path is returned.
    """
    results = ResultFolder(Path(folder))
    with results.staging() as staged:
        write_files(staged, analysis, layout.TREE, {})
        about = {key: value for key, value in results.record.get("case", {}).items() if key != "edits"}
        return results.publish(staged, {"case": about}, users=[layout.TREE] if analysis.corrections else [])


def write_files(folder: Path, analysis: Analysis, tree_name: str, header: Mapping[str, Any]) -> None:
    write_named_tree(folder / tree_name, analysis, header)
    write_table(folder / layout.BRANCHES, analysis.branch_table())
    write_table(folder / layout.BIFURCATIONS, analysis.bifurcation_table())
    if analysis.extraction:
        write_segmentation(folder / layout.LABELS, analysis.extraction.mask, *segmentation_of(analysis))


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
