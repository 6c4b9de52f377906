"""The finished centerlines: centred, meeting at the true forks, pruned and smooth."""

from dataclasses import replace

import numpy as np

from airwaytree.arrays import Flags, Indices, Vectors, unit
from airwaytree.centerline.axes import centre_axes, end_lines
from airwaytree.centerline.ends import fit_forks, fit_tips, join
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.profiles import resampled, smoothed
from airwaytree.centerline.pruning import find_spurs
from airwaytree.centerline.skeleton import THIN_VOXELS, Skeleton
from airwaytree.graphs import follow
from airwaytree.tree import Tree

FORK_RADII = 1.7  # this close to a fork the lumens are merged, and their centroids say little
MIN_STEM_RADII = 0.5  # two forks closer than this, or than a voxel and a half, are one trifurcation


def fit_curves(skeleton: Skeleton, lumen: Lumen) -> tuple[Tree, list[Vectors]]:
    """The tree in the lumen's frame, and the points of each spur that was pruned."""
    owners = skeleton.cells.graph.nearest(skeleton.nodes, skeleton.radii)
    pruned: list[Vectors] = []
    while True:
        tree, stubs = _fit(skeleton, owners, lumen)
        spurs = find_spurs(tree, lumen)
        if not spurs.any():
            break
        pruned += [tree.points[tree.span(spur)] for spur in np.flatnonzero(spurs).tolist()]
        skeleton, owners = _without_branches(skeleton, owners, spurs)
    tree = resampled(_without_stubs(tree, stubs), lumen.voxel_mm)
    tree = replace(tree, points=smoothed(tree, (0.5 * tree.radii / lumen.voxel_mm).clip(min=1)))
    return tree, pruned


def _fit(skeleton: Skeleton, owners: Indices, lumen: Lumen) -> tuple[Tree, Flags]:
    """A curve for each of the skeleton's branches, and which are mere stubs within one fork."""
    axes, trust = centre_axes(skeleton, owners)
    raw, radii = skeleton.tree, skeleton.radii[skeleton.lasts]
    proximal, distal = (end_lines(axes, trust, end, lumen.voxel_mm) for end in (False, True))
    leaves = raw.child_counts == 0
    stubs = np.zeros(len(raw), dtype=bool)
    while True:
        ends = fit_forks(skeleton, proximal, distal, follow(np.where(stubs, raw.parents, -1)), lumen)
        was, now = raw.ends - raw.ends[raw.parents], ends - ends[raw.parents]
        reversed_ = np.einsum("ij,ij->i", was, now) < 0
        too_short = np.linalg.norm(now, axis=1) < np.maximum(MIN_STEM_RADII * radii, 1.5 * lumen.voxel_mm)
        more = (reversed_ | too_short) & ~leaves & ~stubs & (raw.parents >= 0)
        if not more.any():
            break
        stubs |= more

    one_node = leaves & (skeleton.firsts == skeleton.lasts)  # such a twig has no line, and points away from its fork
    outward = np.where(one_node[:, None], unit(axes.ends - ends[raw.parents]), distal.directions)
    tips = fit_tips(
        np.vstack([axes.starts[0], axes.ends[leaves]]),
        np.vstack([-proximal.directions[0], outward[leaves]]),
        np.append(skeleton.radii[0], radii[leaves]),
        lumen,
    )
    to_last_voxel = np.einsum("ij,ij->i", raw.ends - axes.ends, outward) + lumen.voxel_mm / 3
    thin_tips = axes.ends + outward * to_last_voxel[:, None]
    ends[leaves] = np.where(radii[leaves, None] < THIN_VOXELS * lumen.voxel_mm, thin_tips[leaves], tips[1:])
    overshoot = np.einsum("ij,ij->i", axes.ends - ends, outward)
    around_fork = np.maximum(FORK_RADII * radii - lumen.voxel_mm, np.linalg.norm(ends - raw.ends, axis=1))
    clear = np.where(leaves, overshoot + radii / 2, around_fork)
    return join(axes, tips[0], ends, clear), stubs


def _without_branches(skeleton: Skeleton, owners: Indices, dropped: Flags) -> tuple[Skeleton, Indices]:
    """The pruned skeleton, in which the cells of each dropped leaf belong to its fork."""
    gone = dropped[skeleton.branches]
    pruned = skeleton.without(gone)
    node_of = np.full(len(skeleton.cells), -1)
    node_of[pruned.nodes] = np.arange(len(pruned.nodes))
    heirs = node_of[skeleton.nodes[follow(np.where(gone, skeleton.parents, -1))]]
    return pruned, np.append(heirs, -1)[owners]


def _without_stubs(tree: Tree, stubs: Flags) -> Tree:
    """The tree with each stub's children hung on the branch above."""
    index = (np.cumsum(~stubs) - 1)[follow(np.where(stubs, tree.parents, -1))]
    kept = ~stubs[tree.point_branches]
    parents = np.append(-1, index[tree.parents[~stubs][1:]])
    offsets = np.append(0, np.cumsum(np.diff(tree.offsets)[~stubs]))
    return Tree.from_arrays(parents, offsets, tree.points[kept], tree.radii[kept])
