"""A mask as its foreground runs on the input's grid. An airway fills about a thousandth of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.errors import InputError
from airwaytree.images.runs import covered, expand, merge
from airwaytree.tree import Note

if TYPE_CHECKING:
    import SimpleITK as sitk

LPS_FROM_RAS = np.array([-1.0, -1.0, 1.0])
MAX_VOXELS = 1024 * 1024 * 4096
MAX_SIDE = 16_384


def check_size(size: Sequence[int], source: str) -> None:
    if prod(size) > MAX_VOXELS or max(size) > MAX_SIDE:
        raise InputError(
            f"{source} has {' x '.join(map(str, size))} voxels. The limit is 1024 x 1024 x 4096 in all, and "
            f"{MAX_SIDE} along an axis. Crop it to the lungs, or resample it."
        )


def geometry_notes(ijk_to_ras: Floats) -> tuple[Note, ...]:
    message = (
        "The voxels are exactly 1 mm with the origin at 0, as when a mask is saved without its scan's header. "
        "If so, every length and angle is wrong: copy the CT's geometry to it."
    )
    return (Note("geometry-missing", message),) if np.array_equal(np.abs(ijk_to_ras), np.eye(4)) else ()


@dataclass(frozen=True, eq=False)
class Mask:
    source: str  # what messages call it
    size: tuple[int, int, int]  # voxels along i, j, k
    ijk_to_ras: Floats  # (4, 4)
    starts: Indices  # runs of foreground, as rising indices into the flattened [k, j, i] array
    stops: Indices
    notes: tuple[Note, ...] = ()  # how the foreground was chosen, where that was not plain
    left_out: Indices | None = None  # (2, R) the starts and stops of what an earlier analysis left out of its tree

    @classmethod
    def empty(cls, source: str, size: Sequence[int], ijk_to_ras: Floats) -> "Mask":
        """A grid with no foreground yet."""
        check_size(size, source)
        i, j, k = size
        nothing = np.empty(0, dtype=np.intp)
        return cls(source, (i, j, k), ijk_to_ras, nothing, nothing, geometry_notes(ijk_to_ras))

    def __len__(self) -> int:
        return int((self.stops - self.starts).sum())

    @cached_property
    def voxels(self) -> Indices:
        """The flat index of each foreground voxel. Per-voxel values come in this order."""
        return expand(self.starts, self.stops)

    @cached_property
    def ijk(self) -> Indices:
        """(3, N) the foreground voxels' indices."""
        rows, i = np.divmod(expand(self.starts, self.stops), self.size[0])
        k, j = np.divmod(rows.astype(np.int32), self.size[1])
        return np.array([i, j, k], dtype=np.int16)

    @property
    def spacing(self) -> Floats:
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def volume_mm3(self) -> float:
        return len(self) * abs(float(np.linalg.det(self.ijk_to_ras)))

    def contains(self, points: Vectors) -> Flags:
        """Whether the voxel at each RAS point is foreground."""
        to_ijk = np.linalg.inv(self.ijk_to_ras)
        ijk = np.rint(points @ to_ijk[:3, :3].T + to_ijk[:3, 3]).astype(np.int64)
        voxels = ijk @ [1, self.size[0], self.size[0] * self.size[1]]
        return covered(voxels, self.starts, self.stops) & ((ijk >= 0) & (ijk < self.size)).all(axis=-1)

    def with_runs(self, starts: Indices, stops: Indices) -> "Mask":
        """The same grid, with these runs as its foreground. They may overlap, and come in any order."""
        starts, stops = merge(starts, stops)
        return replace(self, starts=starts, stops=stops)

    def with_note(self, *notes: Note) -> "Mask":
        return replace(self, notes=(*self.notes, *notes))

    def to_image(self, values: np.ndarray | None = None, crop: bool = False) -> "sitk.Image":
        """An image on the input's grid, or on its part around the foreground, with a value a voxel (default 1)."""
        import SimpleITK as sitk

        values = np.ones(len(self), dtype=np.uint8) if values is None else np.asarray(values)
        low = self.ijk.min(axis=1) if crop else np.zeros(3, dtype=np.int16)
        size = self.ijk.max(axis=1) - low + 1 if crop else self.size
        array = np.zeros(tuple(size[::-1]), dtype=values.dtype)
        array[tuple(self.ijk[::-1] - low[::-1, None])] = values
        image = sitk.GetImageFromArray(array)
        ijk_to_lps = LPS_FROM_RAS[:, None] * self.ijk_to_ras[:3]
        image.SetSpacing(self.spacing.tolist())
        image.SetDirection((ijk_to_lps[:, :3] / self.spacing).ravel().tolist())
        image.SetOrigin((ijk_to_lps @ [*low, 1]).tolist())
        return image


def in_rows(mask: Mask) -> Indices:
    """(4, N) the runs, cut at the ends of rows: k, j, the first i, and the i past the last."""
    width = mask.size[0]
    firsts, stops = mask.starts // width, (mask.stops - 1) // width + 1
    rows, run = expand(firsts, stops), np.repeat(np.arange(len(firsts)), stops - firsts)
    ends = [(edge[run] - rows * width).clip(0, width) for edge in (mask.starts, mask.stops)]
    return np.array([*np.divmod(rows, mask.size[1]), *ends])
