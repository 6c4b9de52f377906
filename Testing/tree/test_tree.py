import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from airwaytree.tree import Correction, Tree, apply_corrections, with_carina


def random_tree(seed):
    rng = np.random.default_rng(seed)
    parents, points = [], []
    for branch in range(rng.integers(1, 25)):
        parents.append(rng.integers(branch) if branch else -1)
        start = points[parents[-1]][-1] if branch else np.zeros(3)
        points.append(start + np.cumsum([np.zeros(3), *rng.normal(0, 9, (rng.integers(1, 5), 3))], axis=0))
    return Tree.from_branches(parents, points)


def fork():
    """A stem in two parts, 3 and 4 long, and two arms."""
    points = [[(0, 0, 0), (0, 0, 3)], [(0, 0, 3), (0, 0, 7)], [(0, 0, 7), (20, 0, 7)], [(0, 0, 7), (0, 30, 7)]]
    return Tree.from_branches([-1, 0, 1, 1], points)


def test_lengths_and_generations_by_hand():
    tree = fork()
    assert tree.lengths.tolist() == [3, 4, 20, 30]
    assert tree.generations.tolist() == [0, 0, 1, 1]
    assert tree.path_to(3) == [0, 1, 3]
    np.testing.assert_allclose(tree.points_at([0.25])[2, 0], (5, 0, 7))


@given(st.integers(0, 10**6))
def test_sums_agree_with_networkx(seed):
    tree = random_tree(seed)
    graph = nx.DiGraph(zip(tree.parents.tolist(), range(len(tree)), strict=True))
    for branch in range(len(tree)):
        below, above = [branch, *nx.descendants(graph, branch)], [branch, *nx.ancestors(graph, branch) - {-1}]
        assert np.isclose(tree.sum_over_subtrees(tree.lengths)[branch], tree.lengths[below].sum())
        assert np.isclose(tree.sum_from_root(tree.lengths)[branch], tree.lengths[above].sum())


@given(st.integers(0, 10**6))
def test_simplifying_keeps_the_geometry(seed):
    tree = random_tree(seed)
    assert 1 not in tree.simplified()[0].child_counts
    tree = with_carina(tree)[0]
    simple, index = tree.simplified()
    assert 1 not in np.delete(simple.child_counts, simple.carina)
    np.testing.assert_allclose(simple.lengths, np.bincount(index, tree.lengths))
    np.testing.assert_array_equal(simple.starts[1:], simple.ends[simple.parents[1:]])
    np.testing.assert_array_equal(simple.generations[index], tree.generations)


def test_corrections_match_by_place():
    corrected = apply_corrections(
        fork(),
        [Correction("delete", (10, 1, 7)), Correction("name", (0, 20, 8), "RMB"), Correction("delete", (9, 9, 99))],
    )
    assert corrected.tree.lengths.tolist() == [37]
    assert corrected.pins == {0: "RMB"}
    assert [note.flag for note in corrected.notes] == ["correction-unmatched"]
