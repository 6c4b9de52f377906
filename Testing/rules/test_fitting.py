import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import invgamma, norm

from airwaytree.errors import InputError
from airwaytree.growth.experiments import BASELINE, EXPERIMENTS
from airwaytree.rules import assign_rules, fit_rules
from airwaytree.rules.em import ExpectationMaximisation
from airwaytree.rules.fitting import _usable
from airwaytree.rules.forest import Forest
from airwaytree.rules.metrics import parameter_errors
from airwaytree.rules.uncertainty import splits
from Testing.rules.cohorts import (
    ONE_RULE,
    THREE_RULES,
    cohort,
    hmmlearn_rows,
    hmmlearn_twin,
    random_forks,
    random_model,
)


@pytest.fixture(scope="module")
def three_rules():
    return cohort(THREE_RULES, 150)


def test_three_rules_measured_from_geometry_are_recovered(three_rules):
    fit = fit_rules(three_rules, range(2, 6), starts=3)
    assert len(fit.model) == 3
    errors = parameter_errors(THREE_RULES, fit.model)
    assert errors.means_deg.max() < 0.15
    assert errors.stds_deg.max() < 0.2
    assert errors.transition.max() < 0.03
    assert not fit.notes


@pytest.mark.parametrize("likelihood", ["path", "tree"])
def test_the_other_likelihoods_recover_them_too(three_rules, likelihood):
    errors = parameter_errors(THREE_RULES, fit_rules(three_rules[:60], 3, likelihood=likelihood, starts=3).model)
    assert errors.means_deg.max() < 0.5
    assert errors.transition.max() < 0.06


def test_a_uniform_roll_is_one_rule_though_plain_gaussians_see_more():
    trees = cohort(ONE_RULE, 50, uniform_roll=True)
    assert len(fit_rules(trees, range(1, 5), starts=3).model) == 1
    assert len(fit_rules(trees, range(1, 5), starts=3, emission="gaussian", likelihood="path").model) > 1


def test_a_real_offset_from_a_fold_is_kept():
    truth = replace(ONE_RULE, means_deg=np.array([[40.0, 50, 83]]), stds_deg=np.full((1, 3), 5.0))
    assert parameter_errors(truth, fit_rules(cohort(truth, 40), 1, starts=1).model).means_deg.max() < 0.4


@pytest.mark.parametrize("emission", ["folded", "gaussian"])
@pytest.mark.parametrize("likelihood", ["path", "tree"])
def test_every_step_raises_the_posterior(likelihood, emission):
    rng = np.random.default_rng(0)
    forest = Forest.of([random_forks(80, rng, missing=0.1) for _ in range(3)])
    engine, model = ExpectationMaximisation(forest, emission, likelihood, rough=False), random_model(3, rng, emission)
    posteriors = []
    for _ in range(25):
        prior = norm.logpdf(np.radians(model.means_deg), 0, 0.1**0.5).sum()
        prior += invgamma.logpdf(np.radians(model.stds_deg) ** 2, 1, scale=0.1).sum()
        model, log_likelihood = engine.step(model)
        posteriors.append(prior + log_likelihood)
    assert (np.diff(posteriors) > 0).all()


def test_the_papers_method_lands_where_hmmlearn_does():
    trees = cohort(BASELINE, 6)
    ours = fit_rules(trees, 2, emission="gaussian", likelihood="path", starts=2).model
    theirs = hmmlearn_twin(BASELINE).set_params(implementation="scaling").fit(*hmmlearn_rows(trees))
    assert np.allclose(ours.means_deg, theirs.means_, atol=0.01)
    assert np.allclose(ours.transition, theirs.transmat_, atol=0.001)


@pytest.mark.parametrize("emission", ["folded", "gaussian"])
def test_the_two_engines_agree(emission):
    pyro = pytest.importorskip("pyro")
    trees = [tree.forks for tree in EXPERIMENTS[0].grow(8, seed=0)[0]]
    options = {"emission": emission, "likelihood": "path", "starts": 1}
    errors = parameter_errors(fit_rules(trees, 2, **options).model, fit_rules(trees, 2, engine="pyro", **options).model)
    assert max(errors.means_deg.max(), errors.stds_deg.max()) < 0.2
    assert errors.transition.max() < 0.01
    assert not list(pyro.get_param_store())


def test_a_missing_engine_says_what_to_install(three_rules, monkeypatch):
    monkeypatch.setitem(sys.modules, "airwaytree.rules.variational", None)
    with pytest.raises(InputError, match="pyro-ppl"):
        fit_rules(three_rules[:2], 2, engine="pyro")


def test_results_are_seeded_and_rules_keep_their_order(three_rules):
    first, again, other = (fit_rules(three_rules[:20], 3, starts=3, seed=seed).model for seed in (0, 0, 1))
    assert (first.means_deg == again.means_deg).all()
    assert np.allclose(first.means_deg, other.means_deg, atol=0.1)


def test_a_subjects_scans_stay_on_one_side_of_the_split():
    trees = [SimpleNamespace(parents=np.array([-1, 0]), angles=np.full((2, 3), scan % 10)) for scan in range(30)]
    people, _ = _usable(trees, [str(scan % 10) for scan in range(30)])
    rounds = list(splits(people, "folded", "path-once", seed=3))
    for split in rounds:
        held_out = np.concatenate([forest.angles for forest in split.held_out.values()])
        assert (len(split.refit.forest), len(held_out)) == (24, 6)
        assert not set(split.refit.forest.angles.flat) & set(held_out.flat)
    assert np.bincount([subject for split in rounds for subject in split.held_out]).tolist() == [2] * 10


def test_one_tree_fits_and_says_how_little_that_supports(three_rules):
    fit = fit_rules(three_rules[:1], range(1, 6))
    assert len(fit.model) == 3
    assert {note.flag for note in fit.notes} == {"one-subject", "few-bifurcations"}


def test_a_tree_from_other_rules_is_less_typical(three_rules):
    usual = [assign_rules(tree, THREE_RULES).typicality for tree in three_rules[:20]]
    assert assign_rules(cohort(BASELINE, 1)[0], THREE_RULES).typicality < min(usual)


def test_identical_and_missing_angles_fit():
    flat = SimpleNamespace(parents=(np.arange(31) - 1) // 2, angles=np.tile([35, 35, np.nan], (31, 1)))
    bare = SimpleNamespace(parents=np.array([-1]), angles=np.ones((1, 3)))
    fit = fit_rules([flat] * 10 + [bare], range(1, 4), starts=2)
    assert len(fit.model) == 1
    assert np.allclose(fit.model.means_deg[0, :2], 35, atol=0.01)
    assert "trees-left-out" in {note.flag for note in fit.notes}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": 0}, "from 1 to 50"),
        ({"rules": 20}, "fewer rules"),
        ({"engine": "torch"}, "numpy, pyro"),
        ({"engine": "pyro", "likelihood": "tree"}, "only the likelihood"),
        ({"starts": 0}, "at least one start"),
        ({"subjects": ["a", "b"]}, "one subject a tree"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_rules([random_forks(10, np.random.default_rng(0))], **options)


def test_the_default_path_imports_nothing_heavy():
    code = "import sys, airwaytree.rules; print(*{'torch', 'pyro', 'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()


def test_a_rough_step_is_close_to_a_precise_one():
    rng = np.random.default_rng(0)
    forest, model = Forest.of([random_forks(2000, rng, missing=0.1)]), random_model(3, rng, "folded")
    rough, precise = (ExpectationMaximisation(forest, "folded", "path-once", r).step(model) for r in (True, False))
    assert rough[1] == pytest.approx(precise[1], rel=1e-4)
    assert np.allclose(rough[0].means_deg, precise[0].means_deg, atol=0.02)
    assert np.allclose(rough[0].stds_deg, precise[0].stds_deg, atol=0.02)
