from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from airwaytree.morphometry import measure_bifurcations, measure_branches
from airwaytree.tree import Tree
from Testing.centerline.phantoms import random_tubes, tubes

ROOT3 = 3**0.5
TWO_FORKS = [
    (-1, (0, 0, 9), 1),
    (0, (5, 0, 14), 1),
    (0, (0, 0, 19), 1),
    (2, (ROOT3, 3, 21), 1),
    (2, (-1, -ROOT3, 21), 1),
]


def test_angles_by_hand():
    tree = tubes(*TWO_FORKS)
    forks = measure_bifurcations(tree)
    np.testing.assert_allclose(forks.angles, [[0, 45, np.nan], [45, 60, 60]], atol=1e-5)
    assert forks.parents.tolist() == [-1, 0]
    assert forks.table(tree)["phi_deg"] == [None, 60]


def test_a_run_of_single_children_is_one_branch():
    forks = measure_bifurcations(tubes((-1, (7, 7, 4), 1), (0, (0, 0, 9), 1), (1, (5, 0, 14), 1), (1, (0, 0, 19), 1)))
    assert forks.branches.tolist() == [1]
    np.testing.assert_allclose(forks.angles[0, :2], [0, 45], atol=1e-5)


def test_a_trifurcation_splits_the_same_way_in_any_order():
    for ends in permutations([(-9, 0, 9), (5, 5, 14), (5, -5, 14)]):
        forks = measure_bifurcations(tubes((-1, (0, 0, 9), 1), *((0, end, 1) for end in ends)))
        half = np.degrees(np.arcsin(1 / ROOT3))
        np.testing.assert_allclose(forks.angles, [[45, 90, np.nan], [half, half, 90]])
        assert (forks.branches.tolist(), forks.parents.tolist(), forks.split.all()) == ([0, 0], [-1, 0], True)


def test_undefined_angles_are_missing():
    opposite = tubes(*TWO_FORKS[:3], (2, (0, 5, 19), 1), (2, (0, -5, 19), 1))
    np.testing.assert_allclose(measure_bifurcations(opposite).angles[1], [90, 90, np.nan])
    assert np.isnan(measure_bifurcations(tubes(*TWO_FORKS[:4], (2, (0, 0, 19), 1))).angles[1]).all()
    assert np.isnan(measure_bifurcations(replace(tubes(*TWO_FORKS), leaked=np.arange(5) == 4)).angles[1]).all()
    assert len(measure_bifurcations(tubes(TWO_FORKS[0]))) == 0


def test_a_stub_gives_its_fork_no_angles():
    cropped = tubes((-1, (0, 0, 1.5), 1), (0, (5, 0, 14), 1), *TWO_FORKS[2:])
    np.testing.assert_allclose(measure_bifurcations(cropped).angles, [[np.nan] * 3, [45, 60, 60]], atol=1e-5)


@given(st.integers(0, 10**6))
def test_angles_ignore_position_size_and_handedness(seed):
    tree = random_tubes(seed, generations=3)
    moved = replace(tree, points=Rotation.random(random_state=seed).apply(tree.points) * -2.5 + 40)
    np.testing.assert_allclose(measure_bifurcations(moved).angles, measure_bifurcations(tree).angles, atol=1e-5)


def test_calibre_of_a_cone_and_a_half_circle():
    z, turn = np.linspace(0, 30, 301), np.linspace(0, np.pi, 200)
    cone, arc = np.outer(z, [0, 0, 1]), 10 * np.column_stack([1 - np.cos(turn), 0 * turn, 3 + np.sin(turn)])
    measures = measure_branches(Tree.from_branches([-1, 0], [cone, arc], [5 - z / 20, np.full(200, 3.4)]))
    np.testing.assert_allclose(measures.diameters, [8.5, 6.8])
    np.testing.assert_allclose(measures.narrowest, [7, 6.8])
    np.testing.assert_allclose(measures.tortuosities, [1, np.pi / 2], rtol=1e-4)
    np.testing.assert_allclose(measures.tapers_within, [1, 0], atol=1e-9)
    np.testing.assert_allclose(measures.tapers_between, [np.nan, 20])
    assert measures.volumes[1] == pytest.approx(np.pi * 3.4**2 * 10 * np.pi, rel=1e-4)
    assert measures.ends_abruptly.tolist() == [False, True]


def test_without_radii_calibre_is_empty():
    tree = Tree.from_branches([-1], [[(0, 0, 0), (0, 3, 4)]])
    table = measure_branches(tree).table(tree)
    assert (table["length_mm"], table["diameter_mm"], table["narrowest_r_mm"]) == ([5], [None], [None])
