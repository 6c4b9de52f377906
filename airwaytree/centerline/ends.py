"""Where branches really start and end: forks where the axes meet, and tips where the tubes stop."""

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors
from airwaytree.centerline.axes import Lines
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.rays import cast, fans
from airwaytree.centerline.skeleton import Skeleton
from airwaytree.tree import Tree

SKELETON_ERROR = 0.6  # of the skeleton's own fork, in radii
MAX_SHIFT = 3.0  # radii; a narrow fork lies far above the place where its lumens part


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

    furthest = MAX_SHIFT * (radii[groups] + lumen.voxel_mm)
    shifts *= (furthest / np.linalg.norm(shifts, axis=1).clip(min=furthest))[:, None]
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
    """The axes, with the points within `clear` (B,) mm of each new end replaced by a straight line to it."""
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
