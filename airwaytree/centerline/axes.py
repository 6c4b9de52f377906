"""From a skeleton of cells to smooth, centred axes, and the straight lines that they end in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.centerline.profiles import branch_sums, window_sums
from airwaytree.centerline.skeleton import Skeleton
from airwaytree.tree import Tree

CROWDED_WEIGHT = 0.1  # where a lumen is merged with its neighbour's, its centroid is pushed off the axis
CENTROID_ERROR = 0.1  # voxels
BEND_PER_MM = 0.01  # how far an axis may stray from a line, per squared mm of extrapolation


class Lines(NamedTuple):
    """A straight line fitted to one end of each branch."""

    points: Vectors
    directions: Vectors  # away from the root
    variances: Floats  # of the line's position at that end, mm2


def centre_axes(skeleton: Skeleton, owners: Indices) -> tuple[Tree, Floats]:
    """Move each node to the centroid of the lumen around it, given each cell's node. Also how far to trust each."""
    cells, tree = skeleton.cells, skeleton.tree
    count = len(skeleton.nodes)
    apart = cells.centres - tree.points.take(owners, axis=0)
    reach = (1.5 * skeleton.radii + 1.5 * cells.lumen.voxel_mm)[owners]  # what lies beyond is a pruned spur
    masses = cells.masses * np.where(np.einsum("ij,ij->i", apart, apart) < reach**2, 1, 0.01)
    owned = np.vstack([cells.centres.T * masses, masses])
    moments: np.ndarray = np.column_stack([np.bincount(owners + 1, row, count + 1)[1:] for row in owned])
    moments += 1e-3 * np.column_stack([tree.points, np.ones(count)])  # a node inside its parent's lumen owns nothing
    step = tree.lengths.sum() / max(count - len(tree), 1) or 1.0
    half_widths = (0.8 * skeleton.radii / step).clip(min=0.65)
    sums = window_sums(tree, window_sums(tree, moments, half_widths), half_widths)

    branch_of = np.append(skeleton.branches, -1).astype(np.int32)[owners]
    borders = cells.graph.any_link(cells.graph.at_starts(branch_of) != cells.graph.at_ends(branch_of))
    crowded = np.zeros(count, dtype=bool)
    crowded[owners[borders]] = True
    crowded = window_sums(tree, crowded.astype(float), half_widths) > 0.4
    trust = np.where(crowded, CROWDED_WEIGHT, 1) * (sums[:, 3] > 0.1).clip(min=1e-3)
    return replace(tree, points=sums[:, :3] / sums[:, 3:]), trust


def end_lines(axes: Tree, trust: Floats, distal: bool, voxel_mm: float) -> Lines:
    """Weighted least squares over the few radii nearest one end."""
    branches = axes.point_branches
    from_end = axes.lengths[branches] - axes.arc if distal else axes.arc
    radii = branch_sums(axes, axes.radii * trust) / branch_sums(axes, trust)
    weights = trust * np.exp(-((from_end / (4 * (radii + 2 * voxel_mm))[branches]) ** 2)) + 1e-9
    totals = branch_sums(axes, weights)
    middles = branch_sums(axes, weights * from_end) / totals
    points = branch_sums(axes, weights[:, None] * axes.points) / totals[:, None]
    offsets = from_end - middles[branches]
    slopes = branch_sums(axes, (weights * offsets)[:, None] * (axes.points - points[branches]))
    beyond = middles + radii  # the fork lies further on than the last centroid
    leverage = 1 / totals + beyond**2 / branch_sums(axes, weights * offsets**2).clip(min=1e-9)
    variances = (CENTROID_ERROR * voxel_mm) ** 2 * leverage + (BEND_PER_MM * beyond**2 / (1 + radii)) ** 2
    return Lines(points, unit(-slopes if distal else slopes), variances)
