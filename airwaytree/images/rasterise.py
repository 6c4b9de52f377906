"""A tree drawn as tubes in a mask: the inverse of extraction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.errors import InputError
from airwaytree.images.mask import LPS_FROM_RAS, check_size
from airwaytree.tree import Tree

if TYPE_CHECKING:
    import SimpleITK as sitk

MARGIN_VOXELS = 2


def rasterise(tree: Tree, spacing: float | Sequence[float] = 0.5) -> "sitk.Image":
    """A 0/1 image of the tree's round-ended tubes. A tube thinner than a voxel still leaves an unbroken line."""
    import SimpleITK as sitk

    if not np.isfinite(tree.radii).all():
        raise InputError("The tree cannot be drawn as a mask, because it has points without a radius.")
    step = np.broadcast_to(np.asarray(spacing, dtype=float), 3)
    points = tree.points * LPS_FROM_RAS
    origin = (np.floor((points - tree.radii[:, None]).min(axis=0) / step) - MARGIN_VOXELS) * step
    points = points - origin
    size = np.ceil((points + tree.radii[:, None]).max(axis=0) / step).astype(int) + MARGIN_VOXELS + 1
    check_size(size.tolist(), "The tree's mask")
    array = np.zeros(size[::-1], dtype=np.uint8)

    firsts = np.delete(np.arange(len(points)), tree.offsets[1:] - 1)
    for first in firsts.tolist():
        _draw_tube(array, step[::-1], points[first : first + 2, ::-1], tree.radii[first : first + 2])
    fractions = np.linspace(0, 1, int(2 * tree.lengths.max() / step.min()) + 2)
    i, j, k = np.rint((tree.points_at(fractions) * LPS_FROM_RAS - origin) / step).astype(int).T
    array[k, j, i] = 1

    image = sitk.GetImageFromArray(array)
    image.SetSpacing(step.tolist())
    image.SetOrigin(origin.tolist())
    return image


def _draw_tube(array: np.ndarray, step: np.ndarray, ends: np.ndarray, radii: np.ndarray) -> None:
    low = np.ceil((ends.min(axis=0) - radii.max()) / step).astype(int).clip(min=0)
    high = np.minimum(np.floor((ends.max(axis=0) + radii.max()) / step).astype(int) + 1, array.shape)
    z, y, x = np.ix_(*(np.arange(low[axis], high[axis]) * step[axis] - ends[0, axis] for axis in range(3)))
    chord = ends[1] - ends[0]
    squared_length = max(chord @ chord, 1e-12)
    projected = z * chord[0] + y * chord[1] + x * chord[2]
    along = (projected / squared_length).clip(0, 1)
    squared_distance = z * z + y * y + x * x + along * (along * squared_length - 2 * projected)
    inside = squared_distance <= (radii[0] + along * (radii[1] - radii[0])) ** 2
    array[low[0] : high[0], low[1] : high[1], low[2] : high[2]] |= inside
