"""From a skeleton of cells to smooth axes that meet at the true forks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.profiles import branch_sums, window_sums
from airwaytree.centerline.rays import cast, fans
from airwaytree.centerline.skeleton import Skeleton
from airwaytree.tree import Tree

CROWDED_WEIGHT = 0.1  # where a lumen is merged with its neighbour's, its centroid is pushed off the axis
CENTROID_ERROR = 0.1  # voxels
BEND_PER_MM = 0.01  # how far an axis may stray from a line, per squared mm of extrapolation
SKELETON_ERROR = 0.6  # of the skeleton's own fork, in radii
MAX_SHIFT = 3.0  # radii; a narrow fork lies far above the place where its lumens part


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
    reach = (1.5 * skeleton.radii + 2 * cells.lumen.voxel_mm)[owners]  # what lies beyond is a pruned spur
    masses = cells.masses * np.where(np.einsum("ij,ij->i", apart, apart) < reach**2, 1, 0.01)
    owned = np.vstack([cells.centres.T * masses, masses])
    moments: np.ndarray = np.column_stack([np.bincount(owners + 1, row, count + 1)[1:] for row in owned])
    moments += 1e-3 * np.column_stack([tree.points, np.ones(count)])  # a node inside its parent's lumen owns nothing
    step = tree.lengths.sum() / max(count - len(tree), 1) or 1.0
    half_widths = (0.8 * skeleton.radii / step).clip(min=0.65)
    sums = window_sums(tree, window_sums(tree, moments, half_widths), half_widths)

    branch_of = np.append(skeleton.branches, -1).astype(np.int32)[owners]
    borders = cells.graph.starts[branch_of.take(cells.graph.starts) != branch_of.take(cells.graph.ends)]
    crowded = np.zeros(count, dtype=bool)
    crowded[owners[borders]] = True
    crowded = window_sums(tree, crowded.astype(float), half_widths) > 0.4
    trust = np.where(crowded, CROWDED_WEIGHT, 1) * (sums[:, 3] > 0.1).clip(min=1e-3)
    return replace(tree, points=sums[:, :3] / sums[:, 3:]), trust


def end_lines(axes: Tree, trust: Floats, distal: bool, voxel_mm: float) -> Lines:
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


def fit_forks(skeleton: Skeleton, proximal: Lines, distal: Lines, groups: Indices, lumen: Lumen) -> Vectors:
    """For each branch's end, the point nearest the axes that meet there. Ends in one group share their point.

    The skeleton's own fork is the prior, and limits how far the point may stray from the middle of the lumen.
    """
    tree = skeleton.tree
    radii = skeleton.radii[skeleton.lasts]
    outer = np.flatnonzero(groups == np.arange(len(tree)))  # not the stub between two ends of a group
    matrices = np.zeros((len(tree), 3, 3))
    targets = np.zeros((len(tree), 3, 1))

    def add(forks: Indices, precisions: Floats, points: Vectors) -> None:
        np.add.at(matrices, forks, precisions)
        np.add.at(targets, forks, precisions @ points[:, :, None])

    add(groups, np.eye(3) / (SKELETON_ERROR * (radii[:, None, None] + lumen.voxel_mm)) ** 2, tree.ends)
    priors = np.linalg.solve(matrices[groups], targets[groups])[:, :, 0]
    for lines, branches, forks in ((distal, outer, outer), (proximal, outer[1:], groups[tree.parents[outer[1:]]])):
        directions = lines.directions[branches]
        across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
        add(forks, across / lines.variances[branches, None, None], lines.points[branches])
    shifts = np.linalg.solve(matrices[groups], targets[groups])[:, :, 0] - priors

    shifts *= np.minimum(
        1, MAX_SHIFT * (radii[groups] + lumen.voxel_mm) / np.linalg.norm(shifts, axis=1).clip(min=1e-9)
    )[:, None]
    trials = priors + np.linspace(1, 0, 6)[:, None, None] * shifts
    voxels = lumen.at(trials)
    central = (voxels >= 0) & (lumen.depths[voxels] >= 0.7 * radii[groups] - lumen.voxel_mm)
    central[-1] = True
    return trials[central.argmax(axis=0), np.arange(len(tree))]


def fit_tips(points: Vectors, outward: Vectors, radii: Floats, lumen: Lumen) -> Vectors:
    """Where tubes end: at the centre of a round cap, or on the face of a flat cut."""
    around = np.concatenate([0 * outward[None], fans(outward, np.arange(4) * np.pi / 2).swapaxes(0, 1)])
    origins = points + (0.7 * around - outward) * radii[:, None]
    lengths, last = cast(lumen, origins.reshape(-1, 3), np.tile(outward, (5, 1)), np.tile(6 * radii, 5))
    lengths = lengths.reshape(5, -1) - radii
    flat = (radii > 4 * lumen.voxel_mm) & (lengths[0] - lengths[1:].mean(axis=0) < 0.14 * radii)  # a ball gives 0.29
    reach = lengths[0] - np.where(flat, lumen.voxel_mm / 2, radii)
    return points + outward * np.where(last[: len(points)] >= 0, reach, 0)[:, None]


def join(axes: Tree, start: Vectors, ends: Vectors, clear: Floats) -> Tree:
    """The axes, led straight to their new ends from `clear` (B,) mm away. Those of the parent go for the start."""
    branches = axes.point_branches
    starts = np.vstack([start, ends[axes.parents[1:]]])
    start_clear = np.append(np.linalg.norm(start - axes.starts[0]) + axes.radii[0] / 2, clear[axes.parents[1:]])
    to_start, to_end = (np.linalg.norm(axes.points - end[branches], axis=1) for end in (starts, ends))
    first, last = (np.lexsort((distances, branches))[axes.offsets[:-1]][branches] for distances in (to_start, to_end))
    places = np.arange(len(branches))
    kept = (to_start > start_clear[branches]) & (to_end > clear[branches]) & (first <= places) & (places <= last)
    every = np.arange(len(axes))
    owners = np.concatenate([every, branches[kept], every])
    order = np.argsort(owners, kind="stable")
    points = np.vstack([starts, axes.points[kept], ends])[order]
    radii = np.concatenate([axes.radii[axes.offsets[:-1]], axes.radii[kept], axes.radii[axes.offsets[1:] - 1]])[order]
    return Tree.from_arrays(axes.parents, np.append(0, np.cumsum(np.bincount(owners))), points, radii)
