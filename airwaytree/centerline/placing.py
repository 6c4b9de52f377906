"""Fitting the finished tree to the voxels: points into the lumen, and cells to their branches."""

from dataclasses import replace
from itertools import product

import numpy as np

from airwaytree.arrays import Flags, Indices, Vectors
from airwaytree.centerline.cells import Cells
from airwaytree.centerline.lumen import Lumen
from airwaytree.tree import Tree

_NEARBY = np.array(list(product(range(-2, 3), repeat=3)))


def placed_in_lumen(tree: Tree, gaps: Vectors, lumen: Lumen) -> Tree:
    """The tree with each point in the mask, or else marked as bridged. `gaps` (G, 2, 3) are the bridges' ends."""
    over_gap = _over_gaps(tree, gaps, lumen)
    points, stranded = _into_lumen(tree.points, lumen)
    return replace(tree, points=np.where(over_gap[:, None], tree.points, points), bridged=over_gap | stranded)


def branches_of_cells(tree: Tree, cells: Cells) -> Indices:
    """The branch whose tube is nearest to each cell, going through the lumen, or -1."""
    voxels = cells.lumen.at(tree.points)
    inside = np.flatnonzero(voxels >= 0)
    sources, firsts = np.unique(cells.of_voxel[voxels[inside]], return_index=True)
    points = inside[firsts]
    owners = cells.graph.nearest(sources, np.minimum(tree.radii[points], cells.depths[sources]))
    return np.append(tree.point_branches[points], -1)[owners]


def _over_gaps(tree: Tree, gaps: Vectors, lumen: Lumen) -> Flags:
    over = np.zeros(len(tree.points), dtype=bool)
    outside = ~_in_mask(tree.points, lumen)
    for one, other in gaps:
        distances = np.linalg.norm(tree.points - (one + other) / 2, axis=1)
        over |= (outside & (distances <= np.linalg.norm(one - other))) | (distances == distances.min())
    return over


def _into_lumen(points: Vectors, lumen: Lumen) -> tuple[Vectors, Flags]:
    """The points moved as little as possible into voxels of the mask, and which are too far from any for that."""
    places = points / lumen.spacing
    voxels = np.rint(places)
    outside = np.flatnonzero(~_in_mask(points, lumen))
    nearby = voxels[outside, None] + _NEARBY
    distances = (((np.abs(nearby - places[outside, None]) - 0.5).clip(min=0) * lumen.spacing) ** 2).sum(axis=2)
    distances[~_in_mask(nearby * lumen.spacing, lumen)] = np.inf
    stranded = np.zeros(len(points), dtype=bool)
    stranded[outside] = np.isinf(distances).all(axis=1)
    voxels[outside] += _NEARBY[distances.argmin(axis=1)] * ~stranded[outside, None]
    return places.clip(voxels - 0.48, voxels + 0.48) * lumen.spacing, stranded


def _in_mask(points: Vectors, lumen: Lumen) -> Flags:
    voxels = lumen.at(points)
    return (voxels >= 0) & ~lumen.filled[voxels]
