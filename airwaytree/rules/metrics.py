"""The paper's measures of how well a model was recovered."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Degrees, Floats, Indices
from airwaytree.rules.model import RuleModel


class ParameterErrors(NamedTuple):
    """Absolute differences, in the order of the true rules."""

    means_deg: Degrees  # (R, 3)
    stds_deg: Degrees  # (R, 3)
    transition: Floats  # (R, R)


def parameter_errors(truth: RuleModel, fitted: RuleModel) -> ParameterErrors:
    """Compare two models with as many rules, after pairing the rules so that their means are closest."""
    match = matching_rules(truth, fitted)
    return ParameterErrors(
        np.abs(fitted.means_deg[match] - truth.means_deg),
        np.abs(fitted.stds_deg[match] - truth.stds_deg),
        np.abs(fitted.transition[np.ix_(match, match)] - truth.transition),
    )


def matching_rules(a: RuleModel, b: RuleModel) -> Indices:
    """For each of `a`'s rules, one of `b`'s, so that the pairs' means are closest."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.abs(a.means_deg[:, None] - b.means_deg).sum(axis=2))[1]


def kl_divergences(a: RuleModel, b: RuleModel) -> Floats:
    """(A, B) the Kullback-Leibler divergence of each of `a`'s Gaussians from each of `b`'s, in nats."""
    ratios = (a.stds_deg[:, None] / b.stds_deg) ** 2
    shifts = ((a.means_deg[:, None] - b.means_deg) / b.stds_deg) ** 2
    return (ratios - np.log(ratios) - 1 + shifts).sum(axis=2) / 2


def hmm_similarity(a: RuleModel, b: RuleModel) -> float:
    """After Sahraeian and Yoon (2011): how nearly each rule of one model corresponds to just one of the other.

    Rules i and j correspond by the product of their stationary probabilities over their symmetric divergence.
    The score, from 0 to 1, is the mean normalised Gini index of that matrix's rows and columns.
    """
    divergences = (kl_divergences(a, b) + kl_divergences(b, a).T) / 2
    correspondence = np.outer(_stationary(a), _stationary(b)) / np.maximum(divergences, 1e-12)
    return (_sparsity(correspondence) + _sparsity(correspondence.T)) / 2


def _stationary(model: RuleModel) -> Floats:
    lazy = (model.transition + np.eye(len(model))) / 2  # has the same limit, and cannot cycle
    return (model.start @ np.linalg.matrix_power(lazy, 2**20)).clip(min=1e-12)


def _sparsity(rows: Floats) -> float:
    """The rows' mean normalised Gini index: 0 for equal entries, and 1 for a single one that is not zero."""
    size = rows.shape[1]
    if size == 1:
        return 1.0
    shares = np.sort(rows, axis=1) / rows.sum(axis=1, keepdims=True)
    return float((shares @ np.linspace(-1, 1, size)).mean())


def adjusted_rand_index(truth: Indices, votes: Indices) -> float:
    """Agreement with the (N,) true rules: 1 if perfect, and near 0 by chance.

    `votes` is a rule a bifurcation (N,), or (N, R) the number of paths that give it each rule.
    """
    table = np.eye(truth.max() + 1)[truth].T @ (np.eye(votes.max() + 1)[votes] if votes.ndim == 1 else votes)
    together, in_truth, in_votes, pairs = (
        np.sum(counts * (counts - 1) / 2) for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    by_chance = in_truth * in_votes / max(pairs, 1)
    most = (in_truth + in_votes) / 2
    return float((together - by_chance) / (most - by_chance)) if most > by_chance else 1.0


def oracle_rules(angles: Degrees, truth: RuleModel, needed: int) -> Indices:
    """The paper's oracle for two known rules: rule 0 where `needed` of the three angles lie below their thresholds.

    A threshold is the angle between the two means at which both rules are equally likely.
    """
    candidates = np.linspace(truth.means_deg[0], truth.means_deg[1], 1001)
    logs = -(((candidates[:, None] - truth.means_deg) / truth.stds_deg) ** 2) / 2 - np.log(truth.stds_deg)
    thresholds = candidates[np.abs(logs[:, 0] - logs[:, 1]).argmin(axis=0), np.arange(3)]
    return ((angles < thresholds).sum(axis=1) < needed).astype(np.intp)
