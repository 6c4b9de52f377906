"""Pruning a grown tree until it can be drawn as a mask. The paper's soft constraints let branches cross."""

import numpy as np

from airwaytree.arrays import Flags, Indices
from airwaytree.tree import Tree

WALL_MM = 1.5  # the least gap between two lumens
_SAMPLES = 16


def clear_branches(tree: Tree) -> Flags:
    """Which straight branches to keep. In order of growth, a fork goes if a child touches an earlier branch."""
    touches: list[list[int]] = [[] for _ in range(len(tree))]
    for later, earlier in _touching_pairs(tree).tolist():
        touches[later].append(earlier)
    keep = np.zeros(len(tree), dtype=bool)
    keep[0] = True
    for branch, children in enumerate(tree.children):
        keep[children] = keep[branch] and not any(keep[touches[child]].any() for child in children)
    return keep


def _touching_pairs(tree: Tree) -> Indices:
    """(P, 2) the later and the earlier of two branches that come too close without sharing a fork."""
    from scipy.spatial import KDTree

    radii, middles = tree.radii[tree.offsets[:-1]], (tree.starts + tree.ends) / 2
    near = KDTree(middles).query_ball_point(middles, tree.lengths + 2 * radii + WALL_MM)  # the larger finds the smaller
    pairs = np.column_stack([np.repeat(np.arange(len(tree)), [len(others) for others in near]), np.concatenate(near)])
    later, earlier = np.divmod(np.unique(pairs.max(axis=1) * len(tree) + pairs.min(axis=1)), len(tree))

    offsets = tree.points_at(np.linspace(0, 1, _SAMPLES))[later] - tree.starts[earlier, None]
    chords = (tree.ends - tree.starts)[earlier, None]
    along = ((offsets * chords).sum(axis=2) / tree.lengths[earlier, None] ** 2).clip(0, 1)
    gaps = np.linalg.norm(offsets - along[..., None] * chords, axis=2).min(axis=1) - radii[later] - radii[earlier]
    share_fork = (tree.parents[later] == earlier) | (tree.parents[later] == tree.parents[earlier])
    return np.column_stack([later, earlier])[(gaps < WALL_MM) & ~share_fork]
