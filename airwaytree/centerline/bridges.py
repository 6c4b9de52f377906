"""Joining the mask's sizeable pieces across short gaps."""

from dataclasses import replace

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.centerline.cells import Cells

MIN_PIECE_MM3 = 15.0  # about 8 mm of the thinnest bronchus that CT shows
MAX_GAP_MM = 3.0
LARGE_PIECE_MM3 = 500.0  # a segment's worth of bronchi or more, which is worth a longer bridge
MAX_GAP_TO_LARGE_MM = 8.0
MAX_PIECES = 300


def bridge_pieces(cells: Cells) -> tuple[Cells, Indices]:
    """The cells with links across the gaps, and each cell's piece. Piece 0 is the largest."""
    lumen, pieces = cells.lumen, cells.graph.pieces()
    volumes = np.bincount(pieces, cells.counts) * lumen.voxel_mm**3
    by_size = np.argsort(-volumes, kind="stable")
    pieces, volumes = np.argsort(by_size)[pieces], volumes[by_size]
    sizeable = min(int(np.count_nonzero(volumes >= MIN_PIECE_MM3)), MAX_PIECES)
    if sizeable < 2:
        return cells, pieces

    gaps = []
    for piece in range(1, sizeable):
        longest = MAX_GAP_TO_LARGE_MM if volumes[piece] >= LARGE_PIECE_MM3 else MAX_GAP_MM
        gaps += _gaps_to_larger(cells, pieces, piece, max(longest, lumen.spacing.max()), 2 * lumen.voxel_mm)
    groups = np.arange(sizeable)
    graph = cells.graph
    chosen = []
    for _, links in sorted(gaps, key=lambda gap: gap[0]):  # shortest first, and never two ways to one piece
        first, second = groups[pieces[links[:, 0]]]
        if first != second:
            groups[groups == second] = first
            chosen += [links, links[::-1]]
    if chosen:
        starts, ends = np.concatenate(chosen, axis=1)
        lengths = np.linalg.norm(cells.centres[starts] - cells.centres[ends], axis=1)
        graph = graph.with_links(starts, ends, lengths)
    return replace(cells, graph=graph), pieces


def _gaps_to_larger(
    cells: Cells, pieces: Indices, piece: int, longest: float, cell_mm: float
) -> list[tuple[float, Indices]]:
    """For each larger piece in reach, the distance and the links (2, L) across the whole face of the gap."""
    from scipy.spatial import cKDTree

    own = np.flatnonzero(pieces == piece)
    reach = longest + cell_mm  # cells' centres lie inside the faces
    low, high = cells.centres[own].min(axis=0) - reach, cells.centres[own].max(axis=0) + reach
    near = np.flatnonzero((cells.centres[:, 2] >= low[2]) & (cells.centres[:, 2] <= high[2]) & (pieces < piece))
    near = near[((cells.centres[near] >= low) & (cells.centres[near] <= high)).all(axis=1)]
    distances, nearest = cKDTree(cells.centres[own]).query(cells.centres[near], distance_upper_bound=reach)
    gaps = []
    for other in np.unique(pieces[near[np.isfinite(distances)]]):
        across = np.where(pieces[near] == other, distances, np.inf)
        face = across <= across.min() + cell_mm / 2
        gaps.append((across.min(), np.array([near[face], own[nearest[face]]])))
    return gaps
