from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from airwaytree.growth.experiments import BASELINE, FOUR_RULES
from airwaytree.rules import metrics


@pytest.mark.parametrize(("means", "paper"), [([10, 20, 40], 42), ([15, 30, 60], 10.5), ([17.5, 35, 70], 2.625)])
def test_divergences_are_the_papers(means, paper):
    model = replace(BASELINE, means_deg=np.array([means, [20, 40, 80]]))
    assert np.allclose(metrics.kl_divergences(model, model), [[0, paper], [paper, 0]])


def test_divergence_of_unequal_spreads():
    wide = replace(BASELINE, stds_deg=2 * BASELINE.stds_deg)
    assert metrics.kl_divergences(BASELINE, wide)[0, 0] == pytest.approx(3 * (np.log(2) + 1 / 8 - 1 / 2))


def test_similarity_and_errors_ignore_the_order_of_rules():
    assert metrics.hmm_similarity(FOUR_RULES, FOUR_RULES.in_stable_order()) == pytest.approx(1)
    assert not metrics.parameter_errors(FOUR_RULES, FOUR_RULES.in_stable_order()).means_deg.any()


def test_similarity_worked_by_hand():
    quarter_way = replace(BASELINE, means_deg=np.array([[0.75, 0.25], [0.25, 0.75]]) @ BASELINE.means_deg)
    assert metrics.hmm_similarity(BASELINE, quarter_way) == pytest.approx((9 - 1) / (9 + 1))  # divergences are 1 : 9


def test_rand_index_equals_counting_pairs():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=40)
    found = np.where(rng.random(40) < 0.7, truth, rng.integers(4, size=40))
    a, b = np.array([(truth[i] == truth[j], found[i] == found[j]) for i, j in combinations(range(40), 2)]).T
    chance = a.mean() * b.mean()
    expected = ((a & b).mean() - chance) / ((a.mean() + b.mean()) / 2 - chance)
    assert metrics.adjusted_rand_index(truth, found) == pytest.approx(expected)
    votes = 3 * np.eye(4, dtype=int)[found]
    repeated = metrics.adjusted_rand_index(truth.repeat(3), found.repeat(3))
    assert metrics.adjusted_rand_index(truth, votes) == pytest.approx(repeated)


def test_oracles_use_the_papers_thresholds():
    angles = np.array([[14.9, 29.9, 59.9], [15.1, 29.9, 59.9], [14.9, 30.1, 60.1]])
    assert metrics.oracle_rules(angles, BASELINE, 3).tolist() == [0, 1, 1]
    assert metrics.oracle_rules(angles, BASELINE, 2).tolist() == [0, 0, 1]
