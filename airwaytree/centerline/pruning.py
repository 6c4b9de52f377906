"""Which end branches are spurs: too short, or never clear of their parent's lumen."""

import numpy as np

from airwaytree.arrays import Flags, Indices, unit
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.rays import cast, fans
from airwaytree.tree import Tree

MIN_LEAF_MM = 5.0
CLEAR_RADII = 4.0  # a leaf longer than this many of its parent's radii has surely left it
MIN_WALLED_MM = 1.5
_FRACTIONS = np.linspace(0.25, 1, 10)
_ANGLES = np.arange(8) * np.pi / 4


def find_spurs(tree: Tree, lumen: Lumen) -> Flags:
    """Of siblings that are all spurs the longest stays, to carry its parent on to the tip."""
    leaves = (tree.child_counts == 0) & (tree.parents >= 0)
    spurs = leaves & (tree.lengths < MIN_LEAF_MM)
    fork_radii = tree.radii[tree.offsets[1:] - 1][tree.parents]
    doubtful = np.flatnonzero(leaves & ~spurs & (tree.lengths < CLEAR_RADII * fork_radii))
    spurs[doubtful] = ~_has_own_wall(tree, doubtful, lumen)
    all_spurs = np.bincount(tree.parents[spurs], minlength=len(tree)) == tree.child_counts.clip(min=1)
    for parent in np.flatnonzero(all_spurs):
        spurs[max(tree.children[parent], key=lambda child: tree.lengths[child])] = False
    return spurs


def _has_own_wall(tree: Tree, leaves: Indices, lumen: Lumen) -> Flags:
    """Whether the wall goes all the way round for some length. Along a ridge or a crease, it lies open."""
    points = tree.points_at(_FRACTIONS)[leaves]
    along = np.repeat(unit(points[:, -1] - points[:, 2]), len(_FRACTIONS), axis=0)
    origins = np.repeat(points.reshape(-1, 3), len(_ANGLES), axis=0)
    limits = np.repeat(2 * tree.lengths[leaves], len(_FRACTIONS) * len(_ANGLES))
    lengths, _ = cast(lumen, origins, fans(along, _ANGLES).reshape(-1, 3), limits)
    widths = lengths.reshape(len(leaves), len(_FRACTIONS), 2, len(_ANGLES) // 2).sum(axis=2)
    walled = widths.max(axis=2) <= 2 * widths.min(axis=2) + lumen.spacing.max()
    return walled.sum(axis=1) * (_FRACTIONS[1] - _FRACTIONS[0]) * tree.lengths[leaves] >= MIN_WALLED_MM
