import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from airwaytree.labeling.nomenclature import lobe_of
from airwaytree.synthetic import synthetic_airways


def contacts(tree, gap):
    """Pairs of branches whose walls come within `gap` although the way between them along the tree is long."""
    count = len(tree.points)
    before = np.arange(count) - 1
    before[tree.offsets[1:-1]] = tree.offsets[tree.parents[1:] + 1] - 1
    steps = np.linalg.norm(tree.points[1:] - tree.points[before[1:]], axis=1) + 1e-9
    graph = coo_array((steps, (np.arange(1, count, dtype=np.int32), before[1:].astype(np.int32))), shape=(count, count))
    along = dijkstra(graph, directed=False, limit=60)
    a, b = KDTree(tree.points).query_pairs(2 * tree.radii.max() + gap, output_type="ndarray").T
    reach = tree.radii[a] + tree.radii[b] + gap
    touching = (np.linalg.norm(tree.points[a] - tree.points[b], axis=1) < reach) & (along[a, b] > 3.5 * reach)
    return set(zip(tree.point_branches[a[touching]].tolist(), tree.point_branches[b[touching]].tolist(), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_is_deep_and_its_branches_curve_taper_and_stay_apart(seed):
    tree = synthetic_airways(seed).tree
    assert len(tree) >= 250
    assert (tree.starts[1:] == tree.ends[tree.parents[1:]]).all()
    assert (tree.lengths > 1.0001 * np.linalg.norm(tree.ends - tree.starts, axis=1)).all()
    assert (tree.radii[tree.offsets[1:] - 1] < tree.radii[tree.offsets[:-1]]).all()
    assert contacts(tree, gap=1.5) == set()


def test_true_names_are_complete_and_on_their_own_side():
    airways = synthetic_airways()
    tree, columns = airways.tree, airways.columns
    assert len(set(columns["segment"]) - {None}) == 18
    for branch in np.flatnonzero(tree.child_counts == 0):
        segment = columns["segment"][branch]
        assert (tree.ends[branch, 0] > 0) == segment.startswith("R")
        assert columns["lobe"][branch] == lobe_of(segment)
        assert columns["subsegment"][branch][:-1] == segment


def test_a_seed_gives_one_tree_and_another_seed_another():
    assert np.array_equal(synthetic_airways(1).tree.points, synthetic_airways(1).tree.points)
    assert not np.allclose(synthetic_airways(1).tree.ends[:50], synthetic_airways(2).tree.ends[:50], atol=1)
