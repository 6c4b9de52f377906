"""Likelihoods and posteriors of the hidden rules, in time linear in the number of bifurcations.

Arrays have a row a rule and a column a node.
"""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.rules.emissions import Emissions, factors_of
from airwaytree.rules.forest import Forest
from airwaytree.rules.model import RuleModel

LIKELIHOODS = ("path-once", "path", "tree")
_LEAST_PROBABILITY = 1e-20  # keeps a transition that a model forbids from dividing by zero


class Expectations(NamedTuple):
    log_likelihood: float
    rules: Floats  # (R, N) posteriors, times how often the likelihood counts the node
    transitions: Floats  # (R, R) expected counts


def infer(forest: Forest, model: RuleModel, likelihood: str) -> Expectations:
    return expectations(forest, model, Emissions.of(factors_of(forest.angles, model.emission), model), likelihood)


def expectations(forest: Forest, model: RuleModel, emissions: Emissions, likelihood: str) -> Expectations:
    start, transition = (p.astype(emissions.densities.dtype) for p in chain_probabilities(model))
    if likelihood == "tree":
        return _over_tree(forest, start, transition, emissions)
    return _over_paths(forest, start, transition, emissions, once=likelihood == "path-once")


def chain_probabilities(model: RuleModel) -> tuple[Floats, Floats]:
    return np.maximum(model.start, _LEAST_PROBABILITY), np.maximum(model.transition, _LEAST_PROBABILITY)


def observation_count(forest: Forest, likelihood: str) -> int:
    """How many bifurcations a likelihood counts, repeats included."""
    return int(forest.path_counts.sum()) if likelihood == "path" else len(forest)


def _over_paths(forest: Forest, start: Floats, transition: Floats, emissions: Emissions, once: bool) -> Expectations:
    """Forward-backward on every root-to-leaf path, without writing the paths out.

    Paths through a node share its forward message. Their backward messages, each divided by its path's
    likelihood, add up. With `once`, a node's terms are then divided by the number of paths through it.
    """
    densities = emissions.densities
    forward = np.empty_like(densities)
    evidence = np.empty_like(densities[0])  # p(a node's angles | its ancestors')
    above = np.empty_like(densities)  # each node's parent's forward message
    for level in forest.levels:
        if level.start == 0:
            joint = start[:, None] * densities[:, level]
        else:
            above[:, level] = parents = forward.take(forest.parents[level], axis=1)
            joint = (transition.T @ parents) * densities[:, level]
        evidence[level] = joint.sum(axis=0)
        np.divide(joint, evidence[level], out=forward[:, level])

    scaled = densities / evidence
    backward = np.empty_like(densities)
    upward = np.zeros((len(start), len(forest) + 1), dtype=densities.dtype)
    upward[:, -1] = 1  # a path that ends
    for level in forest.levels[::-1]:
        first, second = forest.children[:, level]
        np.add(upward.take(first, axis=1), upward.take(second, axis=1), out=backward[:, level])
        upward[:, level] = transition @ (scaled[:, level] * backward[:, level])

    log_evidence = np.log(evidence) + emissions.log_scales
    if once:
        backward /= forest.path_counts.astype(densities.dtype)
    else:
        log_evidence *= forest.path_counts
    scaled *= backward
    pairs = above[:, forest.below_first] @ scaled[:, forest.below_first].T
    return Expectations(float(log_evidence.sum()), forward * backward, transition * pairs)


def _over_tree(forest: Forest, start: Floats, transition: Floats, emissions: Emissions) -> Expectations:
    """The upward-downward algorithm, which is exact: siblings inform each other through their parent."""
    densities = emissions.densities
    below = np.empty_like(densities)  # p(the subtree's angles | the node's rule), scaled to add up to one
    scales = np.empty_like(densities[0])
    upward = np.ones((len(start), len(forest) + 1), dtype=densities.dtype)
    for level in forest.levels[::-1]:
        first, second = forest.children[:, level]
        joint = densities[:, level] * upward.take(first, axis=1) * upward.take(second, axis=1)
        scales[level] = joint.sum(axis=0)
        np.divide(joint, scales[level], out=below[:, level])
        upward[:, level] = transition @ below[:, level]

    tops = forest.levels[0]
    evidence = start @ below[:, tops]
    posteriors = np.empty_like(densities)
    posteriors[:, tops] = start[:, None] * below[:, tops] / evidence
    pairs = np.zeros_like(transition)
    for level in forest.levels[1:]:
        outside = posteriors.take(forest.parents[level], axis=1) / upward[:, level]
        posteriors[:, level] = below[:, level] * (transition.T @ outside)
        pairs += outside @ below[:, level].T
    log_likelihood = np.log(evidence).sum(dtype=float) + (np.log(scales) + emissions.log_scales).sum()
    return Expectations(float(log_likelihood), posteriors, transition * pairs)
