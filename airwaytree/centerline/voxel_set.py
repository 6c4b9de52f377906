"""Constant-time look-up of voxels, in memory that grows with their number and not with their bounding box."""

from functools import cached_property

import numpy as np

from airwaytree.arrays import Indices

PAGE_BITS = 5
PAGE = 1 << PAGE_BITS


class VoxelSet:
    """Numbers the distinct keys (flat indices into a box of `shape`, x fastest) in rising order."""

    def __init__(self, keys: Indices, shape: Indices) -> None:
        self.shape = shape
        self.strides = np.array([1, shape[0], int(shape[0]) * int(shape[1])])
        self._pages = np.zeros((int(np.prod(shape, dtype=np.int64)) >> PAGE_BITS) + 1, dtype=np.int32)
        self._pages[keys >> PAGE_BITS] = 1
        used = np.flatnonzero(self._pages != 0)
        self._pages[used] = np.arange(1, len(used) + 1) * PAGE  # page 0 stands for every empty one
        present = np.zeros((len(used) + 1) * PAGE, dtype=bool)
        present[self._slots(keys)] = True
        self._count = int(np.count_nonzero(present))
        self._numbers = np.full(len(present), -1, dtype=np.int32)
        self._numbers[present] = np.arange(self._count, dtype=np.int32)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def keys(self) -> Indices:
        used, slots = np.flatnonzero(self._pages != 0), np.flatnonzero(self._numbers >= 0)
        return (used[(slots >> PAGE_BITS) - 1] << PAGE_BITS) + (slots & (PAGE - 1))

    def find(self, keys: Indices) -> Indices:
        """Each key's number, or -1."""
        return self._numbers.take(self._slots(keys))

    def at(self, xyz: np.ndarray) -> Indices:
        """The number of the voxel around each point (3, ...) in voxel units, or -1."""
        x, y, z = np.rint(xyz).astype(np.intp)
        return self.find(x + y * self.strides[1] + z * self.strides[2])

    def _slots(self, keys: Indices) -> Indices:
        return self._pages.take(keys >> PAGE_BITS, mode="clip") + (keys & (PAGE - 1))
