"""Hidden branching rules: a hidden Markov model on the paths of bifurcations, and its fitting."""

from airwaytree.exports import lazy_exports
from airwaytree.rules.assignment import RuleAssignment, assign_rules
from airwaytree.rules.files import bundled_model, read_model, write_model
from airwaytree.rules.fitting import ENGINES, Fit, fit_rules
from airwaytree.rules.inference import LIKELIHOODS
from airwaytree.rules.model import EMISSIONS, RuleModel

__all__ = [
    "EMISSIONS",
    "ENGINES",
    "LIKELIHOODS",
    "Fit",
    "RuleAssignment",
    "RuleModel",
    "assign_rules",
    "bundled_model",
    "fit_rules",
    "read_model",
    "write_model",
]

# What the manual lists under rules, though it builds on them.
__getattr__ = lazy_exports(__name__, growth=["fit_termination_weights", "grow_tree", "observe_terminations"])
