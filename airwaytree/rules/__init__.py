"""Hidden branching rules: a hidden Markov model on the paths of bifurcations, its fitting, and trees grown from it."""

from airwaytree.rules.assignment import RuleAssignment, assign_rules
from airwaytree.rules.files import bundled_model, read_model, write_model
from airwaytree.rules.fitting import Fit, fit_rules
from airwaytree.rules.growth import GrownTree, grow_tree
from airwaytree.rules.inference import LIKELIHOODS
from airwaytree.rules.method import ENGINES
from airwaytree.rules.model import EMISSIONS, RuleModel
from airwaytree.rules.termination import fit_termination_weights, observe_terminations

__all__ = [
    "EMISSIONS",
    "ENGINES",
    "LIKELIHOODS",
    "Fit",
    "GrownTree",
    "RuleAssignment",
    "RuleModel",
    "assign_rules",
    "bundled_model",
    "fit_rules",
    "fit_termination_weights",
    "grow_tree",
    "observe_terminations",
    "read_model",
    "write_model",
]
