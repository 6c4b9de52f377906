"""A coarse grid over the lungs. They have ten million voxels, so they are divided in cells and painted as runs."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.images import Mask
from airwaytree.images.mask import in_rows
from airwaytree.images.runs import ValueRuns, overlaps

LUNG_CELLS = 60_000  # of about 4.4 mm in an adult
BLOCKS_A_CELL = 3  # along an axis; borders are interpolated to blocks, which are about as wide as a fissure looks


@dataclass(frozen=True, eq=False)
class Cells:
    """Arrays over the cells are [k, j, i], like the mask's."""

    grid: Mask
    low: Indices  # (3,) the first voxel
    block: Indices  # (3,) voxels a block
    blocks: Indices  # (3,) blocks a cell
    shape: tuple[int, ...]

    @classmethod
    def over(cls, lungs: Mask) -> "Cells":
        step, spacing = (lungs.volume_mm3 / LUNG_CELLS) ** (1 / 3), lungs.spacing[::-1]
        block = np.rint(step / BLOCKS_A_CELL / spacing).clip(min=1).astype(int)
        blocks = np.rint(step / (block * spacing)).clip(min=1).astype(int)
        k, j, first, stop = in_rows(lungs)
        low, high = np.array([k.min(), j.min(), first.min()]), np.array([k.max(), j.max(), stop.max() - 1])
        return cls(lungs, low, block, blocks, tuple(((high - low) // (block * blocks) + 1).tolist()))

    @cached_property
    def voxels(self) -> Indices:
        """(3,) voxels a cell."""
        return self.block * self.blocks

    @cached_property
    def to_ras(self) -> Floats:
        """(3, 4) from a cell's [k, j, i, 1] to its centre."""
        axes, origin = self.grid.ijk_to_ras[:3, 2::-1], self.grid.ijk_to_ras[:3, 3]
        return np.column_stack([axes * self.voxels, axes @ (self.low + (self.voxels - 1) / 2) + origin])

    @property
    def steps_mm(self) -> Floats:
        return np.linalg.norm(self.to_ras[:, :3], axis=0)

    def centres(self, chosen: Flags) -> Vectors:
        return np.argwhere(chosen) @ self.to_ras[:, :3].T + self.to_ras[:, 3]

    def places(self, points: Vectors) -> Floats:
        """(3, N) fractional [k, j, i]."""
        return np.linalg.solve(self.to_ras[:, :3], (points - self.to_ras[:, 3]).T)

    def at(self, values: np.ndarray, points: Vectors) -> np.ndarray:
        """The value in the cell nearest to each point."""
        return values[tuple(np.rint(self.places(points)).astype(int).clip(0, np.array(self.shape)[:, None] - 1))]

    def touched_by(self, mask: Mask) -> Flags:
        rows, first, stop = self._in_steps(mask, self.voxels, self.shape)
        count = prod(self.shape) + 1
        open_runs = np.bincount(rows + first, minlength=count) - np.bincount(rows + stop, minlength=count)
        return np.cumsum(open_runs)[:-1].reshape(self.shape) > 0

    def painted(self, mask: Mask, chosen: Flags, strengths: dict[int, Floats]) -> ValueRuns:
        """Each of a mask's voxels with the value that is strongest there, by linear interpolation.

        `chosen` holds the cells that the mask touches, and each strength has a number from 0 up for each of them.
        """
        shape = tuple((self.blocks * self.shape).tolist())
        values, best = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
        cells = np.array(np.nonzero(chosen))
        for value, strength in strengths.items():
            if not (own := strength > 0).any():
                continue
            where = cells[:, own]
            low, high = (where.min(axis=1) - 1).clip(min=0), np.minimum(where.max(axis=1) + 2, self.shape)
            field = np.zeros(high - low, np.float32)
            field[tuple(where - low[:, None])] = strength[own]
            for count in self.blocks:  # each pass moves the first axis to the end
                field = np.tensordot(field, _finer(len(field), count), (0, 1))
            box = tuple(map(slice, low * self.blocks, high * self.blocks))
            np.copyto(values[box], value, where=field > best[box])
            np.maximum(best[box], field, out=best[box])
        return self._cut(mask, values)

    def _cut(self, mask: Mask, values: np.ndarray) -> ValueRuns:
        """The mask's runs, cut wherever the blocks' value changes."""
        flat = values.ravel()
        changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        begins, ends = np.append(0, changes), np.append(changes, len(flat))
        rows, first_block, stop_block = self._in_steps(mask, self.block, values.shape)
        run, piece = overlaps(rows + first_block, rows + stop_block, begins, ends)
        k, j, first, stop = in_rows(mask)[:, run]
        starts, stops = ((edge[piece] - rows[run]) * self.block[2] + self.low[2] for edge in (begins, ends))
        offsets = (k * mask.size[1] + j) * mask.size[0]
        return ValueRuns(offsets + np.maximum(starts, first), offsets + np.minimum(stops, stop), flat[begins[piece]])

    def _in_steps(self, mask: Mask, step: Indices, shape: tuple[int, ...]) -> tuple[Indices, Indices, Indices]:
        """Each run on a grid with this many voxels a step: its row's flat index, and its start and stop in the row."""
        k, j, first, stop = in_rows(mask) - self.low[[0, 1, 2, 2], None]
        return (k // step[0] * shape[1] + j // step[1]) * shape[2], first // step[2], (stop - 1) // step[2] + 1


def _finer(count: int, times: int) -> Floats:
    """The (count * times, count) matrix of linear interpolation."""
    places = ((np.arange(count * times) + 0.5) / times - 0.5).clip(0, count - 1)
    return (1 - np.abs(places[:, None] - np.arange(count))).clip(min=0).astype(np.float32)
