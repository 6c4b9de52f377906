"""Telling where a segmentation has leaked out of the airway: into a blob, or into a sponge of lung tissue."""

import numpy as np

from airwaytree.arrays import Flags, Floats, Vectors
from airwaytree.tree import Tree

BLOB_WIDENING = 1.7  # bronchi narrow on the way out
MIN_BLOB_RADIUS_MM = 4.5
MAX_AIRWAY_RADIUS_MM = 30.0
SPONGE_RADIUS_MM = 15.0  # within this of a bronchus, clean masks have up to 3 loops and 18 branches
SPONGE_LOOPS = 6
TANGLE_LOOPS, TANGLE_BRANCHES = 2, 30
MAX_STRAND_RADIUS_MM = 3.0  # a wider bronchus only passes by a sponge


def find_leaks(tree: Tree, depths: Floats, volumes: Floats, loops: Vectors) -> Flags:
    """The leaked branches and all below them, from each branch's greatest depth and volume, and where loops close."""
    widths = np.maximum(depths, np.sqrt(volumes / np.pi / (tree.lengths + 2 * depths)))
    upstream = widths.copy()
    for level in tree.levels[1:]:
        upstream[level] = np.minimum(widths[level], upstream[tree.parents[level]])
    leaked = (widths > BLOB_WIDENING * upstream) & (widths > MIN_BLOB_RADIUS_MM) | (depths > MAX_AIRWAY_RADIUS_MM)
    middles = tree.points_at([0.5])[:, 0]
    nearby = np.zeros(len(tree), dtype=int)
    for loop in loops:
        nearby += np.linalg.norm(middles - loop, axis=1) <= SPONGE_RADIUS_MM
    for branch in np.flatnonzero((nearby >= TANGLE_LOOPS) & (depths <= MAX_STRAND_RADIUS_MM)):
        crowd = np.count_nonzero(np.linalg.norm(middles - middles[branch], axis=1) <= SPONGE_RADIUS_MM)
        leaked[branch] |= nearby[branch] >= SPONGE_LOOPS or crowd >= TANGLE_BRANCHES
    return tree.sum_from_root(leaked)
