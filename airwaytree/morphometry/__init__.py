"""Angles, calibre and stenoses, measured on a tree, and walls, measured on its CT."""

from airwaytree.morphometry.bifurcations import Bifurcations, measure_bifurcations
from airwaytree.morphometry.branches import BranchMeasures, measure_branches
from airwaytree.morphometry.stenoses import Stenosis, diameter_profile, find_stenoses
from airwaytree.morphometry.walls import Walls, measure_walls

__all__ = [
    "Bifurcations",
    "BranchMeasures",
    "Stenosis",
    "Walls",
    "diameter_profile",
    "find_stenoses",
    "measure_bifurcations",
    "measure_branches",
    "measure_walls",
]
