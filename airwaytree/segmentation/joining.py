"""Picks the airway tree out of all that the network saw, and joins its pieces across gaps."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from airwaytree.arrays import Flags, Floats, Indices, Vectors, unit
from airwaytree.errors import InputError
from airwaytree.segmentation.chest import Chest
from airwaytree.segmentation.growing import CERTAIN, Evidence

LUMEN = 0.5
NEIGHBOURS = np.argwhere(np.ones((3, 3, 3))) - 1
MEDIASTINUM_MM = 20  # either side of the midline. The oesophagus lies within this, and nearly all bronchi outside it
LEAST_TREE_MM = 30  # of bronchi outside the mediastinum: less than the lobar bronchi alone
THIN_MM = 2.5  # a piece counts by its length under this radius, so that a pocket of air counts for nothing
WIDE_MM = 4.5  # only the trachea, main and lobar bronchi have such a radius
HILUM_MM = 55  # a left main bronchus is shorter. A wide space further from the trachea is a bulla or a cavity
MAX_GAP_MM = 12.0  # a short plug
SURPRISE = 4.0  # the most that a mm of gap costs, in mm of airway that must lie behind it
THIN_SLICE_MM = 1.25  # thicker slices hide open bronchi, so a gap in them costs less in proportion
OPEN_HU, PLUG_HU = -600, -300  # a little under and over the half maximum


class Lumen(NamedTuple):
    voxels: Indices  # (N, 3) in the evidence's box
    depths: Floats  # mm from each to the nearest voxel that is not lumen
    threads: Indices  # (T, 3) the voxels that join the pieces
    plugs: Vectors  # the RAS middle of each gap that is filled with tissue or mucus


def airway_lumen(evidence: Evidence, chest: Chest) -> Lumen:
    grid, shape = evidence.grid, evidence.probability.shape
    voxels = np.column_stack(np.unravel_index(np.flatnonzero(evidence.probability > LUMEN * CERTAIN), shape))
    no_tree = InputError(
        f"{grid.ct.source} shows lung, but no trachea or main bronchus that branches into it. It may be a scan of the "
        "neck or abdomen. Give a CT of the whole chest."
    )
    if not len(voxels):
        raise no_tree
    depths = _depths(voxels, evidence)
    aside = np.abs(grid.to_ras(voxels + evidence.low)[:, 0] - chest.midline)
    kept = ~_in_cavity(voxels, depths, aside, evidence)
    voxels, depths, aside = voxels[kept], depths[kept], aside[kept]

    pieces = pieces_of(voxels, shape)
    points = grid.to_ras(voxels + evidence.low)
    sureness = ((evidence.probability[tuple(voxels.T)] / CERTAIN - LUMEN) / (1 - LUMEN)) ** 2
    lengths = _lengths(points, pieces) * sureness
    thin = KDTree(points[depths > THIN_MM]).query(points, distance_upper_bound=THIN_MM + 1.5)[0] == np.inf
    in_lung = ndimage.binary_dilation(chest.parenchyma, iterations=2)
    bronchial = in_lung[tuple(chest.grid.from_ras(points).round().astype(int).clip(0, chest.grid.shape - 1).T)]
    trees = np.bincount(pieces, lengths * (thin & bronchial & (aside > MEDIASTINUM_MM)))
    central = trees * (np.bincount(pieces, aside < MEDIASTINUM_MM) > 0)
    main = int(central.argmax())
    if central[main] < LEAST_TREE_MM:
        raise no_tree

    # A blocked trachea goes on above the main piece. Over the lungs' apex, a gap is more likely a closed glottis.
    apex = chest.grid.to_ras(np.argwhere(chest.parenchyma)[::20])[:, 2].max()
    above = (points[pieces == main, 2].max() < points[:, 2]) & (points[:, 2] < apex)
    gains = np.bincount(pieces, lengths * (thin & (aside > MEDIASTINUM_MM) | above)).astype(float)
    hila = points[(pieces == main) & (aside < 2 * MEDIASTINUM_MM) & bronchial | (pieces == main) & (depths > 2)]
    links = _links(
        voxels, depths, pieces, evidence, grid.from_ras(np.percentile(hila, [50, 50, 20], axis=0).diagonal())
    )
    joined = _worth_joining(links, gains * max(grid.ct.spacing.max() / THIN_SLICE_MM, 1), main)
    kept = np.isin(pieces, [main, *(child for _, child in joined), *np.flatnonzero(trees > 0.15 * trees[main])])

    lines = [_line(*links[pair][1:]) for pair in joined]
    plugs = [grid.to_ras(line.mean(axis=0) + evidence.low) for line in lines if _is_plugged(line, evidence)]
    wide = depths > THIN_MM
    air = [_air_across(line, voxels[wide], depths[wide], evidence) for line in lines]
    threads = np.concatenate([voxels[:0], *air, *(line.round().astype(int) for line in lines)])
    return Lumen(voxels[kept], depths[kept], threads, np.reshape(plugs, (-1, 3)) / chest.scale)


def pieces_of(voxels: Indices, shape: tuple[int, ...] | Indices) -> Indices:
    """The connected piece of each of these voxels, which are in rising order and off the grid's faces."""
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    flat = voxels @ strides
    pairs = []
    for step in NEIGHBOURS[14:] @ strides:
        found = np.searchsorted(flat, flat + step).clip(max=len(flat) - 1)
        touching = np.flatnonzero(flat[found] == flat + step)
        pairs.append([touching, found[touching]])
    one, other = np.concatenate(pairs, axis=1)
    graph = sparse.coo_array((np.ones(len(one), bool), (one, other)), shape=(len(flat),) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def _depths(voxels: Indices, evidence: Evidence) -> Floats:
    beside = (voxels[:, None] + NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1) == 1]).reshape(-1, 3)
    wall = beside[evidence.probability[tuple(beside.T)] <= LUMEN * CERTAIN]
    wall = np.unravel_index(
        np.unique(np.ravel_multi_index(wall.T, evidence.probability.shape)), evidence.probability.shape
    )
    return KDTree(np.column_stack(wall) * evidence.grid.steps, balanced_tree=False).query(voxels * evidence.grid.steps)[
        0
    ]


def _in_cavity(voxels: Indices, depths: Floats, aside: Floats, evidence: Evidence) -> Flags:
    """Whether each voxel belongs to a space that is too wide for an airway so far out."""
    wide = np.flatnonzero(depths > WIDE_MM)
    if not len(wide):
        return np.zeros(len(voxels), bool)
    places, cores = voxels * evidence.grid.steps, pieces_of(voxels[wide], evidence.probability.shape)
    trunk = wide[cores == np.bincount(cores, aside[wide] < 2 * MEDIASTINUM_MM).argmax()]
    far = KDTree(places[trunk[:: len(trunk) // 2000 + 1]]).query(places[wide])[0] > HILUM_MM
    cavities = wide[(np.bincount(cores, ~far) == 0)[cores]]
    return KDTree(places[cavities]).query(places, distance_upper_bound=WIDE_MM + 1.5)[0] < np.inf


def _lengths(points: Vectors, pieces: Indices) -> Floats:
    """Each voxel's share of its piece's length in mm, by counting the cubes that the piece passes through."""
    cubes = ((points - points.min(axis=0)) // 6).astype(np.int64) @ [1, 1 << 10, 1 << 20] + (
        pieces.astype(np.int64) << 30
    )
    _, cube, counts = np.unique(cubes, return_inverse=True, return_counts=True)
    return 3 / np.maximum(counts[cube], 10)  # a thin tube touches a 6 mm cube every 3 mm, with ten voxels or more


def _links(
    voxels: Indices, depths: Floats, pieces: Indices, evidence: Evidence, carina: Floats
) -> dict[tuple[int, int], tuple[float, Indices, Indices]]:
    """For each (parent, child) pair of pieces in reach, the cost and the ends of the best straight line between them.

    A bronchus is entered at its end nearest the carina, and along its axis. A line from the side would cross a wall.
    """
    steps, links = evidence.grid.steps, {}
    surface = np.flatnonzero(depths < 1.1 * steps.max())
    places = voxels * steps
    everything = KDTree(places[surface], balanced_tree=False)
    outward = np.linalg.norm(places - (carina - evidence.low) * steps, axis=1)
    by_piece = np.split(
        surface[np.argsort(pieces[surface], kind="stable")], np.cumsum(np.bincount(pieces[surface]))[:-1]
    )
    for child, own in enumerate(by_piece):
        if len(own) < 4:
            continue
        is_wide = depths[pieces == child].max() > 3 if len(own) > 300 else False
        entries = own[outward[own] < outward[own].min() + (30 if is_wide else 5)]
        around = everything.query_ball_point(places[entries[:: len(entries) // 10 + 1]], MAX_GAP_MM + 4)
        near = surface[np.unique(np.concatenate(around)).astype(int)]
        near = near[pieces[near] != child]
        gaps, nearest = KDTree(places[entries]).query(places[near], distance_upper_bound=MAX_GAP_MM)
        starts, ends = near[gaps < np.inf], entries[nearest[gaps < np.inf]]
        if not len(starts):
            continue
        lines = voxels[starts, None] + np.linspace(0, 1, 14)[1:-1, None] * (voxels[ends] - voxels[starts])[:, None]
        probability = evidence.probability[tuple(lines.round().astype(int).T)] / (LUMEN * CERTAIN)
        surprise = -np.log(probability.clip(np.exp(-SURPRISE), 0.8)).mean(axis=0)
        tips, tip = np.unique(ends, return_inverse=True)
        behind = KDTree(places[own]).query_ball_point(places[tips], 6)
        headings = unit(np.array([places[own[close]].mean(axis=0) for close in behind]) - places[tips])
        along = np.einsum("ij,ij->i", headings[tip], unit(places[ends] - places[starts]))
        costs = gaps[gaps < np.inf] * surprise * (1 + 2.5 * (1 - along))
        order = np.argsort(costs, kind="stable")
        for best in order[np.unique(pieces[starts[order]], return_index=True)[1]]:
            links[int(pieces[starts[best]]), child] = float(costs[best]), voxels[starts[best]], voxels[ends[best]]
    return links


def _worth_joining(
    links: dict[tuple[int, int], tuple[float, Indices, Indices]], gains: Floats, main: int
) -> list[tuple[int, int]]:
    """The links of the cheapest tree from the main piece, without those that cost more than all behind them gains."""
    ends = np.reshape(list(links), (-1, 2)).astype(np.int32).T
    graph = sparse.csr_array(([cost for cost, _, _ in links.values()], tuple(ends)), shape=(len(gains),) * 2)
    totals, parents = csgraph.dijkstra(graph, indices=main, return_predecessors=True)
    outward = [(int(parents[child]), child) for child in np.argsort(totals).tolist() if parents[child] >= 0]
    gains = gains.copy()
    for parent, child in reversed(outward):
        gains[child] -= links[parent, child][0]
        gains[parent] += max(gains[child], 0)
    reached, joined = {main}, []
    for parent, child in outward:
        if parent in reached and gains[child] > 0:
            reached.add(child)
            joined.append((parent, child))
    return joined


def _line(start: Indices, end: Indices) -> Floats:
    return np.linspace(start, end, np.abs(end - start).max() + 1)


def _air_across(line: Floats, cores: Indices, radii: Floats, evidence: Evidence) -> Indices:
    """Where a gap has wide lumen on both sides, the air in the tube between them. It is open, and no stenosis."""
    steps, ends = evidence.grid.steps, []
    for end, other in ((line[0], line[-1]), (line[-1], line[0])):
        apart, from_other = (np.linalg.norm((cores - point) * steps, axis=1) for point in (end, other))
        near = (apart < MAX_GAP_MM) & (apart < from_other)
        if not near.any():
            return cores[:0]
        ends.append(np.argmax(radii * near))
    radius = 1.1 * radii[ends].mean()
    reach = np.ceil(radius / steps).astype(int)
    low, high = cores[ends].min(axis=0) - reach, cores[ends].max(axis=0) + reach + 1
    around = np.argwhere(np.ones(high - low, bool)) + low
    around = around[KDTree(_line(*cores[ends]) * steps).query(around * steps)[0] < radius]
    return around[_hu_at(around, evidence) < OPEN_HU]


def _hu_at(places: Floats | Indices, evidence: Evidence) -> Floats:
    grid = evidence.grid
    return ndimage.map_coordinates(grid.ct.hu, grid.to_ct(places + evidence.low).T, np.float32, 1, "nearest")


def _is_plugged(line: Floats, evidence: Evidence) -> bool:
    return int((_hu_at(line, evidence) > PLUG_HU).sum()) >= 4  # more voxels than a wall is thick
