from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from airwaytree.errors import InputError
from airwaytree.rules import RuleModel, assign_rules
from airwaytree.rules.assignment import path_votes
from airwaytree.rules.emissions import Emissions, factors_of
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import infer
from Testing.rules.cohorts import (
    gaussian_densities,
    hmmlearn_rows,
    hmmlearn_twin,
    random_forks,
    random_model,
    written_out_paths,
)


def densities(angles, model):
    emissions = Emissions.of(factors_of(angles, model.emission), model)
    return emissions.densities * np.exp(emissions.log_scales)


@pytest.mark.parametrize("seed", range(5))
def test_path_likelihood_equals_hmmlearns_on_the_written_out_paths(seed):
    rng = np.random.default_rng(seed)
    trees, model = [random_forks(count, rng) for count in (60, 2, 25)], random_model(seed + 1, rng)
    expected = hmmlearn_twin(model).score(*hmmlearn_rows(trees))
    assert infer(Forest.of(trees), model, "path").log_likelihood == pytest.approx(expected, abs=1e-8, rel=0)


@pytest.mark.parametrize("seed", range(5))
def test_path_posteriors_and_votes_equal_hmmlearns(seed):
    rng = np.random.default_rng(seed)
    forks, model = random_forks(40, rng), random_model(3, rng)
    twin, posteriors, votes = hmmlearn_twin(model), np.zeros((40, 3)), np.zeros((40, 3))
    for path in written_out_paths(forks):
        posteriors[path] += twin.predict_proba(forks.angles[path])
        votes[path, twin.predict(forks.angles[path])] += 1

    forest, assignment = Forest.of([forks]), assign_rules(forks, model)
    emissions = Emissions.of(factors_of(forest.angles, "gaussian"), model)
    assert (path_votes(forest, model, emissions) == votes[forest.rows]).all()
    assert (votes[np.arange(1, 40), assignment.rules[1:]] == votes[1:].max(axis=1)).all()
    assert np.allclose(assignment.posteriors[1:], posteriors[1:] / posteriors[1:].sum(axis=1, keepdims=True))


def test_expected_transitions_on_paths_equal_a_step_of_hmmlearn():
    rng = np.random.default_rng(0)
    forks, model = random_forks(50, rng), random_model(3, rng)
    counts = infer(Forest.of([forks]), model, "path").transitions
    twin = hmmlearn_twin(model).set_params(n_iter=1).fit(*hmmlearn_rows([forks]))
    assert np.allclose(counts / counts.sum(axis=1, keepdims=True), twin.transmat_)


def test_path_once_counts_each_bifurcation_once_given_its_ancestors():
    rng = np.random.default_rng(1)
    forks, model = random_forks(30, rng), random_model(3, rng)
    twin, terms = hmmlearn_twin(model), {}
    for path in written_out_paths(forks):
        scores = [0, *(twin.score(forks.angles[path[:length]]) for length in range(1, len(path) + 1))]
        terms.update(zip(path, np.diff(scores), strict=True))
    found = infer(Forest.of([forks]), model, "path-once")
    assert found.log_likelihood == pytest.approx(sum(terms.values()), abs=1e-8)
    assert np.allclose(found.rules.sum(axis=0), 1)


@pytest.mark.parametrize("seed", range(8))
def test_tree_inference_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    forks, model = random_forks(8, rng, missing=0.2), random_model(3, rng)
    choices = np.array([(0, *rules) for rules in product(range(3), repeat=7)])
    joint, density = np.ones(len(choices)), gaussian_densities(forks, model)
    for fork, parent in list(enumerate(forks.parents))[1:]:
        chain = model.transition[choices[:, parent], choices[:, fork]] if parent else model.start[choices[:, fork]]
        joint *= chain * density[fork, choices[:, fork]]
    weights, pairs = joint / joint.sum(), np.zeros((3, 3))
    for fork in np.flatnonzero(forks.parents > 0):
        np.add.at(pairs, (choices[:, forks.parents[fork]], choices[:, fork]), weights)

    assignment = assign_rules(forks, model, "tree")
    assert assignment.log_likelihood == pytest.approx(np.log(joint.sum()), abs=1e-10)
    ruled = np.isfinite(forks.angles).any(axis=1) & (forks.parents >= 0)
    assert (assignment.rules == np.where(ruled, choices[joint.argmax()], -1)).all()
    assert np.allclose(assignment.posteriors[ruled], np.einsum("c,cnr->nr", weights, np.eye(3)[choices])[ruled])
    assert np.allclose(infer(Forest.of([forks]), model, "tree").transitions, pairs)


def test_written_out_paths_match():
    forks = random_forks(30, np.random.default_rng(0))
    forest = Forest.of([forks])
    assert sorted(forest.rows[path[path >= 0]].tolist() for path in forest.paths()) == sorted(written_out_paths(forks))


@pytest.mark.parametrize(("means", "stds"), [([4, 30, 85], [5, 7, 10]), ([45, 45, 0], [5, 9, 45])])
def test_folded_density_is_that_of_measured_draws(means, stds):
    model = RuleModel(np.ones(1), np.ones((1, 1)), np.array([means], float), np.array([stds], float))
    drawn = np.random.default_rng(0).normal(means, stds, (200_000, 3))
    measured = np.column_stack(
        [np.sort(abs(drawn[:, :2])), np.degrees(np.arccos(abs(np.cos(np.radians(drawn[:, 2])))))]
    )
    grid = np.indices((90, 90, 45)).reshape(3, -1).T * [1, 1, 2] + [0.5, 0.5, 1]
    grid = grid[grid[:, 0] <= grid[:, 1]]
    mass = 2 * densities(grid, model)[0] * np.where(grid[:, 0] == grid[:, 1], 0.5, 1)
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert np.allclose(mass @ grid, measured.mean(axis=0), atol=0.15)
    assert np.allclose(np.sqrt(mass @ grid**2 - (mass @ grid) ** 2), measured.std(axis=0), atol=0.15)


def test_a_missing_angle_is_left_out_of_the_folded_density():
    model = RuleModel(np.ones(1), np.ones((1, 1)), np.array([[20.0, 60, 45]]), np.full((1, 3), 3.0))
    angles = np.array([[21, 58, np.nan], [np.nan, np.nan, 44], [np.nan] * 3])
    expected = [norm.pdf(21, 20, 3) * norm.pdf(58, 60, 3), norm.pdf(44, 45, 3), 1]
    assert np.allclose(densities(angles, model)[0], expected)


@pytest.mark.parametrize("likelihood", ["path", "tree"])
def test_narrow_rules_and_forbidden_transitions_on_a_deep_tree_stay_finite(likelihood):
    rng = np.random.default_rng(0)
    model = replace(random_model(3, rng, "folded"), transition=np.eye(3), stds_deg=np.full((3, 3), 0.01))
    chain = SimpleNamespace(parents=np.arange(-1, 599), angles=random_forks(600, rng).angles)
    assignment = assign_rules(chain, model, likelihood)
    assert np.isfinite(assignment.log_likelihood)
    assert np.allclose(assignment.posteriors[1:].sum(axis=1), 1)


@pytest.mark.parametrize("count", [0, 1])
def test_nothing_below_the_carina_gives_no_rules(count):
    forks = SimpleNamespace(parents=np.full(count, -1), angles=np.ones((count, 3)))
    assignment = assign_rules(forks, random_model(2, np.random.default_rng(0)))
    assert assignment.rules.tolist() == [-1] * count
    assert assignment.typicality is None


def test_unknown_likelihood_names_the_choices():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="path, tree"):
        assign_rules(random_forks(3, rng), random_model(2, rng), "exact")
