"""Angles and calibre, measured on a tree."""

from airwaytree.morphometry.bifurcations import Bifurcations, measure_bifurcations
from airwaytree.morphometry.branches import BranchMeasures, measure_branches

__all__ = ["Bifurcations", "BranchMeasures", "measure_bifurcations", "measure_branches"]
