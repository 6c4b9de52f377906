"""The lumen as a graph of cells of up to 2 x 2 x 2 voxels.

The voxels of such a cell all touch, so the graph is connected exactly as the voxels are, at a sixth of their number.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from airwaytree.arrays import Floats, Indices, Vectors
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.voxel_set import VoxelSet

COARSE_MM = 1.1  # along an axis with longer voxels, cells are one voxel long
_STEPS = np.array([step[::-1] for step in product((-1, 0, 1), repeat=3) if any(step)])
_CORNERS = np.array([corner[::-1] for corner in product((0, 1), repeat=3)])


@dataclass(frozen=True, eq=False)
class Cells:
    of_voxel: Indices
    counts: Floats  # (C,) voxels
    centres: Vectors  # (C, 3) their centroid
    depths: Floats  # (C,) of the deepest one
    graph: csr_matrix  # symmetric; mm between the centres of cells that touch

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def link_starts(self) -> Indices:
        """The cell that each link leaves; `graph.indices` holds the cell that it reaches."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.graph.indptr))

    @cached_property
    def medial_graph(self) -> csr_matrix:
        """The graph, with links that cost more the nearer they are to the wall."""
        costs = self.depths.astype(float) ** -3
        weights = self.graph.data * (costs.take(self.link_starts) + costs.take(self.graph.indices))
        return csr_matrix((weights, self.graph.indices, self.graph.indptr), shape=self.graph.shape)

    def nearest(self, sources: Indices, radii: Floats) -> Indices:
        """For each cell, which of the balls around `sources` has the nearest surface, going through the lumen, or -1."""
        graph, count = self.graph, len(self)
        with_start = csr_matrix(
            (
                np.append(graph.data, radii.max() + 1 - radii),
                np.append(graph.indices, sources.astype(np.int32)),
                np.append(graph.indptr, np.int32(graph.nnz + len(sources))),
            ),
            shape=(count + 1, count + 1),
        )
        before = dijkstra(with_start, indices=count, return_predecessors=True)[1][:count]
        numbers = np.full(count, -1)
        numbers[sources] = np.arange(len(sources))
        return numbers[follow(np.where(before == count, -1, before))]


def follow(before: Indices) -> Indices:
    """Where each chain of pointers ends. A negative pointer ends a chain."""
    ends = np.where(before < 0, np.arange(len(before)), before)
    while not np.array_equal(further := ends.take(ends), ends):
        ends = further
    return ends


def cells_of(lumen: Lumen) -> Cells:
    halved = (lumen.spacing <= COARSE_MM).astype(np.int16)
    shape = (lumen.voxels.shape >> halved) + 1
    x, y, z = lumen.xyz >> halved[:, None]
    keys = x + shape[0] * (y + shape[1] * z.astype(np.intp))
    cells = VoxelSet(keys, shape)
    of_voxel = cells.find(keys).astype(np.intp)

    x, y, z = lumen.xyz & halved[:, None]
    corner_depths = np.zeros((8, len(cells)), dtype=np.float32)
    corner_depths[x + 2 * y + 4 * z, of_voxel] = lumen.depths
    occupied = corner_depths > 0
    counts = occupied.sum(axis=0, dtype=float)
    lowest = np.column_stack(np.unravel_index(cells.keys, shape[::-1])[::-1]) << halved
    centres = (lowest + occupied.T.astype(float) @ _CORNERS / counts[:, None]) * lumen.spacing
    patterns = np.packbits(occupied, axis=0, bitorder="little")[0]
    return Cells(of_voxel, counts, centres, corner_depths.max(axis=0), _graph(cells, patterns, halved, centres))


def _graph(cells: VoxelSet, patterns: np.ndarray, halved: Indices, centres: Vectors) -> csr_matrix:
    """Two cells touch when each has a voxel on the side, edge or corner that faces the other."""
    on_side = ((_STEPS[:, None] * halved == 0) | ((_STEPS[:, None] > 0) == _CORNERS)).all(axis=2)
    facing = np.packbits(on_side, axis=1, bitorder="little")[:, 0]
    patterns_or_none = np.append(patterns, np.uint8(0))
    neighbours = np.full((26, len(cells) + 1), -1, dtype=np.int32)
    for side, step in enumerate(_STEPS[:13]):
        here = np.flatnonzero((patterns & facing[side]) != 0)
        there = cells.find(cells.keys[here] + step @ cells.strides)
        there[(patterns_or_none.take(there) & facing[25 - side]) == 0] = -1
        neighbours[side, here], neighbours[25 - side, there] = there, here
    table = np.ascontiguousarray(neighbours[:, :-1].T)
    linked = table >= 0
    degrees = np.count_nonzero(linked, axis=1)
    indices = table[linked]
    squared = sum((np.repeat(axis, degrees) - axis.take(indices)) ** 2 for axis in centres.T.astype(np.float32, "C"))
    starts = np.append(0, np.cumsum(degrees)).astype(np.int32)
    return csr_matrix((np.sqrt(squared).astype(float), indices, starts), shape=(len(cells), len(cells)))
