"""The mask in one standard axis order, with its cavities filled and each voxel's distance from the wall.

Every later stage works in the lumen's own frame: voxel indices times the spacing, in mm. That frame is the same however
the mask was stored, so ties break the same way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airwaytree.arrays import AXIS_TURNS, Flags, Floats, Indices, Vectors
from airwaytree.centerline.cavities import find_cavities
from airwaytree.centerline.voxel_set import VoxelSet
from airwaytree.images.mask import LPS_FROM_RAS, Mask

MARGIN = 4  # voxels of background around the box, so that neighbours never wrap round
SPACING_BITS = 12  # what survives of a spacing in any file format


@dataclass(frozen=True, eq=False)
class Lumen:
    voxels: VoxelSet
    xyz: Indices  # (3, N)
    depths: Floats  # (N,) mm to the centre of the nearest voxel outside
    filled: Flags  # (N,) was a cavity
    cavities: int
    of_mask: Indices  # each of the mask's voxels' number here
    spacing: Floats  # (3,)
    to_ras: Floats  # (4, 4) from the lumen's frame

    @cached_property
    def voxel_mm(self) -> float:
        """The side of a cube with one voxel's volume."""
        return float(np.cbrt(self.spacing.prod()))

    def at(self, points: Vectors) -> Indices:
        """The voxel that holds each point (..., 3), or -1."""
        return self.voxels.at(np.moveaxis(points / self.spacing, -1, 0))

    def in_ras(self, points: Vectors) -> Vectors:
        return points @ self.to_ras[:3, :3].T + self.to_ras[:3, 3]


def lumen_of(mask: Mask) -> Lumen:
    turn = _standard_axes(mask.ijk_to_ras[:3, :3] / mask.spacing)
    mantissas, exponents = np.frexp(np.abs(turn) @ mask.spacing)
    spacing = np.ldexp(np.rint(mantissas * 2**SPACING_BITS), exponents - SPACING_BITS)
    xyz = np.array([mask.ijk[np.abs(row).argmax()] * np.int16(row.sum()) for row in turn])
    shift = MARGIN - xyz.min(axis=1)
    xyz += shift[:, None]
    shape = xyz.max(axis=1).astype(np.intp) + 1 + MARGIN
    keys = xyz[0] + shape[0] * (xyz[1] + shape[1] * xyz[2].astype(np.intp))

    hollow, cavities = find_cavities(np.sort(keys, kind="stable"), shape, spacing[0])
    voxels = VoxelSet(np.concatenate([keys, hollow]), shape)
    filled = np.zeros(len(voxels), dtype=bool)
    filled[voxels.find(hollow)] = True
    of_mask = voxels.find(keys)
    all_xyz = np.empty((3, len(voxels)), dtype=np.int16)
    for axis, hollow_axis in enumerate(np.unravel_index(hollow, shape[::-1])[::-1]):
        all_xyz[axis, of_mask], all_xyz[axis, filled] = xyz[axis], hollow_axis

    to_ijk = np.eye(4)
    to_ijk[:3] = turn.T @ np.column_stack([np.diag(1 / spacing), -shift])
    depths = _depths(all_xyz, spacing)
    return Lumen(voxels, all_xyz, depths, filled, cavities, of_mask, spacing, mask.ijk_to_ras @ to_ijk)


def _standard_axes(direction: Floats) -> Indices:
    """Of the 48 signed permutations of the axes, the one that brings them closest to L, P, S, as most scans are."""
    direction = (LPS_FROM_RAS[:, None] * direction).round(4)
    return max(AXIS_TURNS, key=lambda turn: (round(np.trace(direction @ turn.T), 4), *(direction @ turn.T).flat))


def _depths(xyz: Indices, spacing: Floats) -> Floats:
    """The exact Euclidean distance transform, one axis after another, on the foreground alone."""
    squared = np.full(xyz.shape[1], np.inf, dtype=np.float32)
    for axis in range(3):
        along, across, beyond = (xyz[(axis + turn) % 3] for turn in range(3))
        opens_run = np.append(True, (np.diff(along) != 1) | (np.diff(across) != 0) | (np.diff(beyond) != 0))
        squared = _sweep(squared, opens_run, spacing[axis])
        resorted = np.argsort(along, kind="stable")  # makes the next axis the fastest; after three, x is again
        xyz, squared = xyz.take(resorted, axis=1), squared[resorted]
    return np.sqrt(squared)


def _sweep(squared: Floats, opens_run: Flags, step: float) -> Floats:
    """Lower each squared distance to the best over its run, and over the background at the run's two ends."""
    places = np.arange(len(squared)) + np.cumsum(opens_run)
    line = np.zeros(places[-1] + 2, dtype=np.float32)
    line[places] = squared
    best = line.copy()
    shift = 1
    while (cost := np.float32((shift * step) ** 2)) < best.max():
        np.minimum(best[shift:], line[:-shift] + cost, out=best[shift:])
        np.minimum(best[:-shift], line[shift:] + cost, out=best[:-shift])
        shift += 1
    return best[places]
