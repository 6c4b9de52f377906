"""Applying a model to one tree."""

from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.errors import InputError
from airwaytree.rules.emissions import Emissions, factors_of
from airwaytree.rules.forest import Forest, Forks
from airwaytree.rules.inference import expectations
from airwaytree.rules.model import RuleModel
from airwaytree.rules.viterbi import path_votes, tree_viterbi


@dataclass(frozen=True, eq=False)
class RuleAssignment:
    """A research measure: neither a rule nor a typicality is normal or abnormal."""

    rules: Indices  # (N,) per bifurcation; -1 at the carina, and where no angle could be measured
    posteriors: Floats  # (N, R) NaN where there is no rule
    log_likelihood: float  # of densities per degree; for "path", summed over the root-to-leaf paths
    typicality: float | None  # log-likelihood a bifurcation, so higher is more typical; None without any angle


def assign_rules(bifurcations: Forks, model: RuleModel, likelihood: str = "path") -> RuleAssignment:
    """Each bifurcation's rule: the consensus of the paths through it ("path"), or the exact best ("tree")."""
    if likelihood not in ("path", "tree"):
        raise InputError(f"There is no likelihood {likelihood!r} to assign rules by. The choices are: path, tree.")
    forest = Forest.of([bifurcations])
    emissions = Emissions.of(factors_of(forest.angles, model.emission), model)
    once = expectations(forest, model, emissions, "path-once")
    chosen = expectations(forest, model, emissions, likelihood)

    rules = np.full(len(bifurcations.parents), -1)
    posteriors = np.full((len(rules), len(model)), np.nan)
    posteriors[forest.rows] = (chosen.rules / chosen.rules.sum(axis=0)).T
    if likelihood == "tree":
        rules[forest.rows] = tree_viterbi(forest, model, emissions)
    else:
        rules[forest.rows] = (path_votes(forest, model, emissions) + once.rules.T / 2).argmax(axis=1)  # breaks ties
    unmeasured = np.isnan(bifurcations.angles).all(axis=1)  # as in a leak: its rule would be its neighbours' guess
    rules[unmeasured], posteriors[unmeasured] = -1, np.nan
    return RuleAssignment(rules, posteriors, chosen.log_likelihood, typicality(forest, once.log_likelihood))


def typicality(forest: Forest, log_likelihood_once: float) -> float | None:
    """The log-likelihood for each three angles measured, so that neither size nor missing angles sway it."""
    measured = int(np.isfinite(forest.angles).sum())
    return 3 * log_likelihood_once / measured if measured else None
