import json
from math import sqrt
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwaytree import InputError, geodesic_distance
from airwaytree.treespace import pairwise_distances, splits

# Random pairs of trees, with distances from Owen's GTP program.
GTP_CASES = json.loads(Path(__file__).with_name("geodesic-cases.json").read_text())
seeds = st.integers(0, 2**32)


def lettered(**lengths):
    return {frozenset(leaves): [length] for leaves, length in ({"A": 1, "B": 1, "C": 1, "D": 1} | lengths).items()}


def random_tree(rng, leaves):
    """Joins random subtrees, and leaves out some inner edges so that not every tree is binary."""
    subtrees = [frozenset([leaf]) for leaf in range(leaves)]
    tree = {leaf: rng.normal(size=3) for leaf in subtrees}
    while len(subtrees) > 2:
        joined = subtrees.pop(rng.integers(len(subtrees))) | subtrees.pop(rng.integers(len(subtrees)))
        subtrees.append(joined)
        if rng.random() < 0.85:
            tree[joined] = rng.normal(size=3) * rng.lognormal()
    return tree


@pytest.mark.parametrize("case", GTP_CASES)
def test_agrees_with_gtp(case):
    a, b = ({frozenset(edge["leaves"]): edge["vector"] for edge in case[side]} for side in "ab")
    assert geodesic_distance(a, b) == pytest.approx(case["distance"], rel=2e-5)  # given to six digits


def test_the_papers_worked_examples():
    assert geodesic_distance(lettered(CD=6, BCD=2), lettered(AC=2, ACD=6)) == pytest.approx(8 * sqrt(2))
    assert geodesic_distance(lettered(CD=1, BCD=6), lettered(AC=6, ACD=1)) == pytest.approx(2 * sqrt(37))


def test_the_root_edge_does_not_count():
    assert geodesic_distance(lettered(AB=1, ABCD=9), lettered(AB=3)) == pytest.approx(2)


@given(seeds, st.integers(2, 9))
def test_metric_axioms(seed, leaves):
    rng = np.random.default_rng(seed)
    a, b, c = (random_tree(rng, leaves) for _ in range(3))
    assert geodesic_distance(a, a) == 0
    assert geodesic_distance(a, b) > 0
    assert geodesic_distance(a, b) == pytest.approx(geodesic_distance(b, a))
    assert geodesic_distance(a, c) <= geodesic_distance(a, b) + geodesic_distance(b, c) + 1e-9


@pytest.mark.parametrize("leaves", [2, 3, 4])
def test_the_batched_form_equals_the_general_one(leaves):
    rng = np.random.default_rng(leaves)
    trees = [random_tree(rng, leaves) for _ in range(50)]
    batch = np.array([[tree.get(split, np.zeros(3)) for split in splits(leaves)] for tree in trees])
    expected = [[geodesic_distance(a, b) for b in trees[20:]] for a in trees[:20]]
    np.testing.assert_allclose(pairwise_distances(batch[:20], batch[20:]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (lettered(AB=1, BC=1), "cannot be in one tree"),
        (lettered(AB=np.nan), "NaN"),
        (lettered(AB=[1, 2]), "same length"),
    ],
)
def test_what_is_not_a_tree_is_refused(bad, cause):
    with pytest.raises(InputError, match=cause):
        geodesic_distance(bad, lettered())
