"""One case from end to end, and studies of many. Start at `analysis.py`, then `batch.py`."""

from airwaytree.morphometry.ratios import airway_to_lung_ratio
from airwaytree.planning.route import Route, find_route
from airwaytree.report import write_report, write_route_page
from airwaytree.study.analysis import Analysis, analyze, analyze_tree, ratios_of
from airwaytree.study.batch import run_study, update_study
from airwaytree.study.checks import things_to_check
from airwaytree.study.corrections import read_corrections, write_corrections
from airwaytree.study.exporting import export_case
from airwaytree.study.loading import LoadedTree, load_trees
from airwaytree.study.outputs import write_case
from airwaytree.study.segmentation import segmentation_of
from airwaytree.study.settings import Settings

__all__ = [
    "Analysis",
    "LoadedTree",
    "Route",
    "Settings",
    "airway_to_lung_ratio",
    "analyze",
    "analyze_tree",
    "export_case",
    "find_route",
    "load_trees",
    "ratios_of",
    "read_corrections",
    "run_study",
    "segmentation_of",
    "things_to_check",
    "update_study",
    "write_case",
    "write_corrections",
    "write_report",
    "write_route_page",
]
