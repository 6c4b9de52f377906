"""Clearing the trachea of false branches."""

from itertools import pairwise

import numpy as np

from airwaytree.centerline.skeleton import Skeleton

RAGGED_RADII = 2.2  # what stays this close to the trachea's axis is part of the trachea


def with_plain_trunk(skeleton: Skeleton, root_tops_trunk: bool) -> Skeleton:
    """Drop the false branches of a trachea whose top is ragged or holed, which would shift every generation."""
    tree = skeleton.tree
    sizes = tree.sum_over_subtrees(np.diff(tree.offsets))
    trunk = [0]
    while tree.children[trunk[-1]]:
        trunk.append(max(tree.children[trunk[-1]], key=sizes.__getitem__))
    nodes = np.flatnonzero(np.isin(skeleton.branches, trunk))
    radius, axis = skeleton.radii[nodes].max(), tree.points[nodes]
    last_wide = nodes[skeleton.radii[nodes] >= 0.75 * radius][-1]
    dropped = np.zeros(len(skeleton.nodes), dtype=bool)
    for branch, onward in pairwise(trunk):
        fork = skeleton.lasts[branch]
        stays_wide = fork < last_wide and np.linalg.norm(tree.ends[branch] - tree.points[last_wide]) > 2 * radius
        if not stays_wide and np.linalg.norm(tree.ends[branch] - tree.starts[0]) > radius:
            break
        sides = [side for side in tree.children[branch] if side != onward]
        for side, first in zip(sides, skeleton.firsts[sides], strict=True):
            reach = np.linalg.norm(tree.points[first : first + sizes[side], None] - axis, axis=2).min(axis=1).max()
            dropped[first] = (fork == 0 and root_tops_trunk) or reach < RAGGED_RADII * radius
        if sizes[sides] @ ~dropped[skeleton.firsts[sides]] > sizes[onward] / 5:  # the carina
            break
    return skeleton.without(dropped) if dropped.any() else skeleton
