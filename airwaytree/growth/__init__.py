"""Synthetic trees: grown from a rule model (`growing.py`), or built on average anatomy (`sample.py`)."""

from airwaytree.growth.growing import GrownTree, grow_tree
from airwaytree.growth.termination import fit_termination_weights, observe_terminations

__all__ = ["GrownTree", "fit_termination_weights", "grow_tree", "observe_terminations"]
