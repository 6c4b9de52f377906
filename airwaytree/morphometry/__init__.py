"""Angles, calibre and stenoses, measured on a tree."""

from airwaytree.morphometry.bifurcations import Bifurcations, measure_bifurcations
from airwaytree.morphometry.branches import BranchMeasures, measure_branches
from airwaytree.morphometry.stenoses import Stenosis, diameter_profile, find_stenoses

__all__ = [
    "Bifurcations",
    "BranchMeasures",
    "Stenosis",
    "diameter_profile",
    "find_stenoses",
    "measure_bifurcations",
    "measure_branches",
]
