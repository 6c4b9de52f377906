"""Made stenoses: a stretch of one branch of a mask is squeezed, and the true reduction is counted in voxels."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import unit
from airwaytree.images import Mask


class Narrowed(NamedTuple):
    mask: Mask
    point: np.ndarray  # RAS, the middle of the stenosis
    percent: float  # of the area there that was lost


def narrowed(extraction, branch, fraction, percent, length_mm, slit=None):
    """The mask narrowed at this fraction of a branch, evenly or, given an RAS direction, to a `slit` along that one.

    The stenosis is at full depth over the middle half of its length.
    """
    tree, mask = extraction.tree, extraction.mask
    own = np.flatnonzero(extraction.voxel_branches == branch)
    voxels = mask.ijk.T[own] @ mask.ijk_to_ras[:3, :3].T + mask.ijk_to_ras[:3, 3]
    along = np.linspace(-length_mm / 2, length_mm / 2, 41)
    axis = tree.interpolate(tree.points, branch, (fraction + along / tree.lengths[branch]).clip(0, 1))
    heading = unit(axis[-1] - axis[0])
    heights = (voxels - axis[20]) @ heading
    centres = np.column_stack([np.interp(heights, (axis - axis[20]) @ heading, column) for column in axis.T])
    across = voxels - centres - np.outer((voxels - centres) @ heading, heading)

    depth = np.sin(np.pi / 2 * (2 - 4 * np.abs(heights) / length_mm).clip(0, 1)) ** 2
    share = (1 - percent / 100 * depth)[:, None]
    if slit is None:
        came_from = voxels + across * (share**-0.5 - 1)
    else:
        way = unit(np.cross(heading, slit))
        came_from = voxels + np.outer(across @ way, way) * (1 / share - 1)
    ijk = np.rint((came_from - mask.ijk_to_ras[:3, 3]) @ np.linalg.inv(mask.ijk_to_ras[:3, :3]).T).astype(int)
    kept = np.isin(ijk @ [1, mask.size[0], mask.size[0] * mask.size[1]], mask.voxels[own])
    left = np.delete(mask.voxels, own[~kept])
    return Narrowed(mask.with_runs(left, left + 1), axis[20], 100 * (1 - kept[np.abs(heights) < length_mm / 4].mean()))
