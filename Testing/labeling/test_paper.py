from itertools import permutations

import numpy as np
import pytest

from airwaytree import Tree, geodesic_distance
from airwaytree.labeling import paper
from airwaytree.labeling.shapes import Spanner
from airwaytree.labeling.territories import CODES
from airwaytree.treespace import splits


def binary_tree(rng, size=15):
    ends = rng.normal(0, 10, (size + 1, 3))
    parents = [(branch - 1) // 2 for branch in range(size)]
    bends = rng.normal(0, 2, (size, 3))
    return Tree.from_branches(
        parents, [[ends[p], (ends[p] + ends[b]) / 2 + bends[b], ends[b]] for b, p in enumerate(parents)]
    )


def spanned(tree, stems):
    """Section 2.3 of the paper, a branch at a time: prune, join, then resample."""
    pieces = {}
    for branch in range(len(tree)):
        if below := frozenset(leaf for leaf, stem in enumerate(stems) if branch in tree.path_to(stem)):
            pieces.setdefault(below, []).append(tree.points[tree.span(branch)])
    edges = {}
    for below, own in pieces.items():
        points = Tree.from_branches([-1], [np.vstack(own)]).points_at(np.linspace(0, 1, 6))[0]
        edges[below] = (points[1:] - points[0]).ravel()
    return edges


def test_shapes_are_the_spanned_trees():
    tree, stems = binary_tree(np.random.default_rng(0)), [7, 4, 13, 14]
    expected = [spanned(tree, stems).get(split, np.zeros(15)) for split in splits(4)]
    np.testing.assert_allclose(Spanner(tree).shapes(np.array([stems]))[0], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_step_of_the_papers_search_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    tree, parts = binary_tree(rng, size=11), ("RB1", "RB2", "RB3")
    atlas = [spanned(binary_tree(rng), rng.permutation([3, 4, 2])) for _ in range(4)]
    admissible = [
        stems
        for stems in permutations(range(1, len(tree)), 3)
        if not any(a in tree.path_to(b) for a, b in permutations(stems, 2))
    ]
    best = min(admissible, key=lambda stems: sum(geodesic_distance(spanned(tree, stems), known) for known in atlas))
    backtraced = {
        next(b for b in tree.path_to(stem) if sum(b in tree.path_to(other) for other in best) == 1): part
        for stem, part in zip(best, parts, strict=True)
    }

    shapes = np.array([[known.get(split, np.zeros(15)) for split in splits(3)] for known in atlas])
    assert paper.label_step(Spanner(tree), [0], parts, 3, shapes, np.zeros((len(tree), len(CODES)), bool)) == backtraced
