"""The grids that a CT is segmented on. Their axes are the CT's own, [k, j, i], and only their steps differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors
from airwaytree.images import CT

STEP_MM = 0.7  # the network's usual voxel
TRAINED_STEPS_MM = (0.58, 0.9)  # a CT's own step is kept in this range, as interpolating would blur thin walls
HU_RANGE = (-1150, 1000)  # scanners pad with -2000 or less, and metal would ring


@dataclass(frozen=True, eq=False)
class Grid:
    ct: CT
    ratios: Floats  # (3,) the CT's voxels in one of this grid's

    @cached_property
    def shape(self) -> Indices:
        return np.ceil(self.ct.hu.shape / self.ratios).astype(int)

    @cached_property
    def steps(self) -> Floats:
        """(3,) mm."""
        return self.ct.spacing[::-1] * self.ratios

    @cached_property
    def upward(self) -> int:
        """The axis that runs between head and feet."""
        return int(np.abs(self.ct.ijk_to_ras[2, :3] / self.ct.spacing)[::-1].argmax())

    def to_ct(self, indices: Floats | Indices) -> Floats:
        """(..., 3) places on this grid as places on the CT's."""
        return (indices + 0.5) * self.ratios - 0.5

    def from_ct(self, indices: Floats | Indices) -> Floats:
        return (indices + 0.5) / self.ratios - 0.5

    def to_ras(self, indices: Floats | Indices) -> Vectors:
        return self.to_ct(indices)[..., ::-1] @ self.ct.ijk_to_ras[:3, :3].T + self.ct.ijk_to_ras[:3, 3]

    def from_ras(self, points: Vectors) -> Floats:
        to_ijk = np.linalg.inv(self.ct.ijk_to_ras)
        return self.from_ct((points @ to_ijk[:3, :3].T + to_ijk[:3, 3])[..., ::-1])

    def hu(self, low: Indices, size: Sequence[int] | Indices, blur_mm: Sequence[float] | Floats = (0, 0, 0)) -> Floats:
        """The CT in a box of this grid, after a Gaussian blur. Beyond the CT's faces its last voxels repeat."""
        spans, matrices = [], []
        for axis, ratio in enumerate(self.ratios):
            places = (low[axis] + np.arange(size[axis]) + 0.5) * ratio - 0.5
            blur = blur_mm[axis] / self.ct.spacing[2 - axis]
            span, matrix = interpolation(places, self.ct.hu.shape[axis], max(ratio, 1), blur)
            spans.append(span)
            matrices.append(matrix)
        return along_axes(self.ct.hu[tuple(spans)].clip(*HU_RANGE).astype(np.float32), matrices)


def network_grid(ct: CT) -> Grid:
    spacing = ct.spacing[::-1]
    kept = (TRAINED_STEPS_MM[0] <= spacing) & (spacing <= TRAINED_STEPS_MM[1])
    return Grid(ct, np.where(kept, 1, STEP_MM / spacing))


def interpolation(places: Floats, count: int, width: float = 1, blur: float = 0) -> tuple[slice, Floats]:
    """Which of `count` samples are needed for values at these rising places, and the matrix that gives them.

    The kernel is Catmull and Rom's cubic, `width` samples to a lobe. `blur` is a Gaussian's sigma, in samples.
    """
    places = places.clip(0, count - 1)
    reach = 2 * width + 3 * blur
    span = slice(max(int(places[0] - reach) + 1, 0), min(int(places[-1] + reach) + 1, count))
    samples = np.arange(span.start, span.stop)
    x = np.abs(places[:, None] - samples) / width
    matrix = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0))
    matrix /= matrix.sum(axis=1, keepdims=True)
    return span, (matrix @ gaussian(len(samples), blur) if blur else matrix).astype(np.float32)


def gaussian(count: int, sigma: float) -> Floats:
    """The matrix that blurs `count` samples."""
    offsets = np.arange(count, dtype=np.float32)
    matrix = np.exp(-0.5 * np.minimum(np.abs(offsets[:, None] - offsets) / np.float32(max(sigma, 0.01)), 6) ** 2)
    return matrix / matrix.sum(axis=1, keepdims=True)


def along_axes(volume: Floats, matrices: Sequence[Floats]) -> Floats:
    """The volume with one matrix applied along each axis."""
    volume = matrices[1] @ volume @ matrices[2].T
    return (matrices[0] @ volume.reshape(len(volume), -1)).reshape(-1, *volume.shape[1:])


def box(low: Indices, high: Indices) -> tuple[slice, ...]:
    return tuple(map(slice, low.tolist(), high.tolist()))
