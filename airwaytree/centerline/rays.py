"""How far the lumen reaches along straight lines."""

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.centerline.lumen import Lumen

HALVINGS = 3


def fans(along: Vectors, angles: Floats) -> Vectors:
    """(N, A, 3) the directions at these angles, (A,) or (N, A), in the plane across each of `along`."""
    first = unit(np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)]))
    return np.cos(angles)[..., None] * first[:, None] + np.sin(angles)[..., None] * np.cross(along, first)[:, None]


def cast(lumen: Lumen, origins: Vectors, directions: Vectors, limits: Floats) -> tuple[Floats, Indices]:
    """Each ray's length to the wall, and its last voxel. That is -1 if it starts outside or meets no wall in time."""
    spacing = lumen.spacing.astype(np.float32)[:, None]
    starts, headings = origins.T.astype(np.float32, "C") / spacing, directions.T.astype(np.float32, "C") / spacing
    least_steps = 0.7 / np.abs(headings).max(axis=0).clip(min=1e-3)
    diagonal = np.float32(np.linalg.norm(spacing))
    inside, outside = np.zeros((2, len(limits)), dtype=np.float32)
    last = lumen.voxels.at(starts)

    going = np.flatnonzero(last >= 0)
    while len(going):
        steps = np.maximum(lumen.depths.take(last.take(going)) - diagonal, least_steps.take(going))  # clear of any wall
        reached = outside[going] = inside.take(going) + steps
        voxels = lumen.voxels.at(starts.take(going, axis=1) + headings.take(going, axis=1) * reached)
        still = np.flatnonzero(voxels >= 0)
        going, reached = going.take(still), reached.take(still)
        in_time = reached <= limits.take(going)
        inside[going], last[going] = reached, np.where(in_time, voxels.take(still), -1)
        going = going[in_time]

    width = outside - inside
    for _ in range(HALVINGS):
        width /= 2
        inside += width * (lumen.voxels.at(starts + headings * (inside + width)) >= 0)
    return (inside + width / 2).astype(float), last
