from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import t

from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import assign_rules, fit_rules
from airwaytree.rules.uncertainty import choose_count
from Testing.rules.cohorts import THREE_RULES, cohort, full_tree, gaussian_densities, random_model

PARENTS = (np.arange(63) - 1) // 2


def test_a_near_tie_goes_to_the_fewer_rules():
    level, noise = np.full(10, 100.0), np.tile([-40, 40], 5)
    assert choose_count({1: level + 3, 2: level, 3: level + 50}) == {
        "rules": 1,
        "lowest_bic": 2,
        "tied": [1, 2],
        "margin": 3,
    }
    assert choose_count({1: level + 20 + noise, 2: level})["rules"] == 1
    assert choose_count({1: level + 20, 2: level})["rules"] == 2


def test_an_interval_is_as_wide_as_the_subjects_differ():
    """With one Gaussian rule it is the t interval of the subjects' means, however many scans each has."""
    rng = np.random.default_rng(0)
    trees = [SimpleNamespace(parents=PARENTS, angles=rng.normal(rng.normal(45, 4), 3, (63, 3))) for _ in range(20)]
    fit = fit_rules(trees * 2, 1, [str(n % 20) for n in range(40)], emission="gaussian", resamples=300)
    low, high = np.array(fit.model.provenance["intervals"]["means_deg"])[:, 0]
    means = np.array([tree.angles[1:].mean(axis=0) for tree in trees])
    assert (high - low) / 2 == pytest.approx(t.ppf(0.975, 19) * means.std(axis=0, ddof=1) / np.sqrt(20), rel=0.12)


def test_inherited_rules_explain_more_than_generation_and_a_mere_trend_does_not():
    rng = np.random.default_rng(0)
    trend = 60 - 8 * np.log2(np.arange(1, 64)).astype(int)[:, None]
    by_generation = [SimpleNamespace(parents=PARENTS, angles=rng.normal(trend, 4, (63, 3))) for _ in range(20)]
    tests = [
        fit_rules(trees, 3, starts=2, resamples=0).model.provenance["beyond_generation"]
        for trees in (cohort(THREE_RULES, 20), by_generation)
    ]
    assert tests[0]["p"] < 1e-6 and tests[1]["p"] > 0.05


def test_shares_are_the_forward_probabilities_of_a_fixed_range():
    rng = np.random.default_rng(1)
    model, forks = random_model(3, rng), cohort(THREE_RULES, 1)[0]
    densities, forward = gaussian_densities(forks, model), {}
    for fork in range(1, 31):  # the tree is full, so these end generations 1 to 4
        joint = (model.start if fork < 3 else forward[forks.parents[fork]] @ model.transition) * densities[fork]
        forward[fork] = joint / joint.sum()
    assert assign_rules(forks, model).central.shares == pytest.approx(np.mean(list(forward.values()), axis=0))


def test_depth_moves_neither_shares_nor_typicality_and_a_shallow_tree_has_none():
    tree, model = (
        full_tree(THREE_RULES, np.random.default_rng(0), 8),
        replace(THREE_RULES, stds_deg=np.full((3, 3), 20)),
    )
    whole, cut, shallow = (
        assign_rules(measure_bifurcations(tree.simplified(tree.generations <= deepest)[0]), model).central
        for deepest in (8, 5, 4)
    )
    assert [*cut.shares, cut.typicality] == pytest.approx([*whole.shares, whole.typicality])
    assert (shallow.shares, shallow.typicality, len(shallow.generations)) == (None, None, 3)
