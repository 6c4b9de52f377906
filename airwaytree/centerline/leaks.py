"""Telling where a segmentation has leaked out of the airway: into a blob, or into a sponge of lung tissue."""

import numpy as np

from airwaytree.arrays import Flags, Floats, Vectors
from airwaytree.tree import Tree

BLOB_WIDENING = 1.7  # bronchi narrow on the way out
MIN_BLOB_RADIUS_MM = 4.5
SPONGE_RADIUS_MM = 10.0
MIN_SPONGE_LOOPS = 8  # within that radius; touching bronchi make one or two


def find_leaks(tree: Tree, depths: Floats, volumes: Floats, loops: Vectors) -> Flags:
    """The leaked branches and all below them, from each branch's greatest depth and volume, and where loops close."""
    widths = np.maximum(depths, np.sqrt(volumes / np.pi / (tree.lengths + 2 * depths)))
    upstream = widths.copy()
    for level in tree.levels[1:]:
        upstream[level] = np.minimum(widths[level], upstream[tree.parents[level]])
    leaked = (widths > BLOB_WIDENING * upstream) & (widths > MIN_BLOB_RADIUS_MM)
    if len(loops) >= MIN_SPONGE_LOOPS:
        from scipy.spatial import cKDTree

        nearby = cKDTree(loops).query_ball_point(tree.points_at([0.5])[:, 0], SPONGE_RADIUS_MM, return_length=True)
        leaked |= nearby >= MIN_SPONGE_LOOPS
    return tree.sum_from_root(leaked)
