"""One case from end to end, studies of many, and their reports."""

from typing import TYPE_CHECKING

from airwaytree.lazy import importer

if TYPE_CHECKING:
    from airwaytree.study.analysis import Analysis as Analysis
    from airwaytree.study.analysis import analyze as analyze
    from airwaytree.study.analysis import analyze_tree as analyze_tree
    from airwaytree.study.batch import run_study as run_study
    from airwaytree.study.loading import LoadedTree as LoadedTree
    from airwaytree.study.loading import load_trees as load_trees
    from airwaytree.study.outputs import write_case as write_case
    from airwaytree.study.ratio import airway_to_lung_ratio as airway_to_lung_ratio
    from airwaytree.study.report.case_page import write_report as write_report
    from airwaytree.study.route import Route as Route
    from airwaytree.study.route import find_route as find_route
    from airwaytree.study.segmentation import segmentation_of as segmentation_of
    from airwaytree.study.settings import Settings as Settings

# Each name is imported on first use: a rerun with nothing to do, or a fit to stored trees, needs none of the stages.
_HOMES = {
    "Analysis": "analysis",
    "analyze": "analysis",
    "analyze_tree": "analysis",
    "run_study": "batch",
    "LoadedTree": "loading",
    "load_trees": "loading",
    "write_case": "outputs",
    "airway_to_lung_ratio": "ratio",
    "write_report": "report.case_page",
    "Route": "route",
    "find_route": "route",
    "segmentation_of": "segmentation",
    "Settings": "settings",
}
__all__ = list(_HOMES)
__getattr__ = importer(__name__, _HOMES)
