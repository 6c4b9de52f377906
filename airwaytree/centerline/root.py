"""Finding the top of the trachea from calibre and topology alone, since a header's idea of up can be wrong."""

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.centerline.skeleton import Skeleton, without_end_caps
from airwaytree.tree import Tree


def find_root(skeleton: Skeleton, near: Vectors | None) -> int:
    """The cell at the tree's one wide, unbranched end, or at the end that a point lies on the way to."""
    skeleton = Skeleton.from_links(skeleton.cells, skeleton.nodes, skeleton.parents, _middle(skeleton))
    skeleton = without_end_caps(skeleton)
    tree = skeleton.tree
    scores = _trunk_scores(skeleton) * _straightness(tree)
    eligible = tree.child_counts == 0
    if near is not None:
        eligible &= tree.subtree(skeleton.branches[np.linalg.norm(tree.points - near, axis=1).argmin()])
    return int(skeleton.nodes[skeleton.lasts[np.where(eligible, scores, -1).argmax()]])


def _middle(skeleton: Skeleton) -> int:
    """The fork that divides the tips most evenly, or without a fork the middle of the tube."""
    tree = skeleton.tree
    tips = tree.sum_over_subtrees((tree.child_counts == 0).astype(int))
    if tips[0] == 1 or (tips[0] == 2 and skeleton.lasts[0] == 0):
        return len(skeleton.nodes) // 2
    all_tips = tips[0] + (skeleton.lasts[0] > 0)
    return int(skeleton.lasts[np.flatnonzero((2 * tips > all_tips) | (tips == tips[0]))[-1]])


def _trunk_scores(skeleton: Skeleton) -> Floats:
    """For each leaf, width summed along the way out to it, with each stretch shared among the tips that it serves.

    A stretch counts as no wider than the narrowest point before it, so a leak behind a thin bronchus scores little.
    """
    tree = skeleton.tree
    widths = skeleton.radii.tolist()
    for node, parent in enumerate(skeleton.parents[1:].tolist(), start=1):
        widths[node] = min(widths[node], widths[parent])
    tips = tree.sum_over_subtrees((tree.child_counts == 0).astype(int))
    steps = np.linalg.norm(tree.points - tree.points[skeleton.parents.clip(min=0)], axis=1)
    return tree.sum_from_root(np.bincount(skeleton.branches, np.array(widths) ** 3 * skeleton.radii * steps) / tips)


def _straightness(tree: Tree) -> Floats:
    """From 0 to 2: how far each branch points away from the others at its fork. A parent does, and siblings do not."""
    outward = unit(tree.ends - tree.ends[tree.parents])
    values = np.ones(len(tree))
    for fork, children in enumerate(tree.children):
        if children:
            arms = outward[children] if fork == 0 else np.vstack([outward[children], -outward[fork]])
            cosines = outward[children] @ arms.T
            np.fill_diagonal(cosines, -1)
            values[children] = 1 - cosines.max(axis=1)
    return values
