"""Finds the fissures in a CT, near where the airways put the lobes' borders.

A fissure is a sheet less than a voxel thick, and hardly brighter than the noise. So the CT is sampled in columns across
the expected border, and tiles of columns are averaged at many slopes. A fissure is where neighbouring tiles each hold a
thin bright plane, and those planes join up.
"""

import numpy as np

from airwaytree.arrays import Floats, Vectors
from airwaytree.graphs import components
from airwaytree.images import CT

# The lobes on either side of the right oblique, the horizontal and the left oblique fissure.
FISSURES = ((("RLL",), ("RUL", "RML")), (("RML",), ("RUL",)), (("LLL",), ("LUL",)))
THICKEST_SLICE_MM = 2.0
SEARCH_MM = 32.0  # on either side of the expected border
DEPTH_STEP_MM = 0.7
COLUMN_STEP_MM = 1.4
TILE = 8  # columns a side
SLOPES = np.linspace(-0.6, 0.6, 9)  # against the expected border; a step tilts a tile's edge by one depth step
RIDGE_STEPS = 3  # a fissure looks up to 2 mm wide on either side
RIDGE_HU = 40  # a column counts for no more, so that a vessel cannot stand in for a sheet
AERATED_HU = -600
LEAST_RIDGE_HU = 11.0
JOIN_MM = 1.5
LEAST_TILES = 6
PULL_MM = 40.0  # a seen point's pull on the border falls to a third over this distance
POINT_NOISE = 0.05  # of the pull's variance, so that one stray point makes no spike


def find_fissure(ct: CT, centres: Vectors, log_odds: Floats) -> Vectors:
    """Points on the fissure that runs near where `log_odds` is zero, among these cells. None if it cannot be seen."""
    border = centres[np.abs(log_odds) < 1]
    if len(border) < 50 or max(ct.spacing.max(), ct.slice_thickness_mm or 0) > THICKEST_SLICE_MM:
        return np.empty((0, 3))
    origin = border.mean(axis=0)
    axes = np.linalg.svd(border - origin, full_matrices=False)[2]  # two along the border, and one across it
    local = (border - origin) @ axes.T
    shape = np.linalg.lstsq(_quadratic(local[:, :2]), local[:, 2], rcond=None)[0]

    side = TILE * COLUMN_STEP_MM
    around = np.indices((3, 3)).reshape(2, -1).T - 1
    tiles = np.unique((np.unique(np.rint(local[:, :2] / side), axis=0)[:, None] + around).reshape(-1, 2), axis=0)
    within = (np.arange(TILE) - (TILE - 1) / 2) * COLUMN_STEP_MM

    def on_border(flat: Floats) -> Vectors:
        return origin + np.concatenate([flat, (_quadratic(flat) @ shape)[..., None]], axis=-1) @ axes

    columns = tiles[:, None, None] * side + np.stack(np.meshgrid(within, within, indexing="ij"), axis=-1)
    depths = np.arange(-SEARCH_MM, SEARCH_MM, DEPTH_STEP_MM)
    strength, slopes, depth = _best_planes(_ridges(_sampled(ct, on_border(columns), depths[:, None] * axes[2])))
    heights, seen = depths[depth], strength > LEAST_RIDGE_HU
    tiles, heights, slopes = tiles[seen], heights[seen], slopes[seen]

    apart = (tiles[None] - tiles[:, None]) * side
    missed = heights[None] - heights[:, None] - ((slopes[None] + slopes[:, None]) / 2 * apart).sum(axis=-1)
    alike = np.abs(slopes[None] - slopes[:, None]).max(axis=-1, initial=0) < 0.35
    first, second = np.nonzero(
        (np.abs(apart).max(axis=-1, initial=0) < 1.5 * side) & alike & (np.abs(missed) < JOIN_MM)
    )
    if not len(first):
        return np.empty((0, 3))
    sheets = components(first, second, len(tiles))
    kept = np.bincount(sheets)[sheets] >= LEAST_TILES
    return on_border(tiles[kept] * side) + heights[kept, None] * axes[2]


def _quadratic(flat: Floats) -> Floats:
    u, v = flat[..., 0], flat[..., 1]
    return np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=-1)


def _sampled(ct: CT, columns: Vectors, offsets: Vectors) -> np.ndarray:
    """(..., D) the nearest voxel at each offset from each column. Averaging a tile makes up for not interpolating."""
    to_ijk = np.linalg.inv(ct.ijk_to_ras)
    starts = (columns @ to_ijk[:3, :3].T + to_ijk[:3, 3] + 0.5).astype(np.float32)
    steps = (offsets @ to_ijk[:3, :3].T).astype(np.float32)
    i, j, k = (
        (starts[..., axis, None] + steps[:, axis]).clip(0, ct.size[axis] - 1).astype(np.int32) for axis in range(3)
    )
    return ct.hu.ravel().take((k * np.int64(ct.size[1]) + j) * ct.size[0] + i)


def _ridges(hu: np.ndarray) -> np.ndarray:
    """How much brighter each sample is than those before and after it, where both of those are lung."""
    n, ridges = RIDGE_STEPS, np.zeros_like(hu)
    hu = hu.clip(-1024, 0)
    before, here, after = hu[..., : -2 * n], hu[..., n:-n], hu[..., 2 * n :]
    ridge = (here - ((before + after) >> 1)).clip(-RIDGE_HU, RIDGE_HU)
    ridges[..., n:-n] = ridge * (np.maximum(before, after) < AERATED_HU)
    return ridges


def _best_planes(ridges: np.ndarray) -> tuple[Floats, Floats, np.ndarray]:
    """For each tile (T, TILE, TILE, D), the brightest plane's mean ridge, its two slopes, and its depth index."""
    count = ridges.shape[-1]
    shifts = np.rint(np.outer(SLOPES, np.arange(TILE) - (TILE - 1) / 2) * COLUMN_STEP_MM / DEPTH_STEP_MM).astype(int)
    most = shifts.max()
    for _ in range(2):  # sums over the tile's first axis, and puts the slope in the second's place
        padded = np.pad(ridges, [(0, 0)] * 3 + [(most, most)])
        sums = [sum(padded[:, n, :, most + by : most + by + count] for n, by in enumerate(row)) for row in shifts]
        ridges = np.stack(sums, axis=2)
    flat = ridges.reshape(len(ridges), -1)
    first, second, depth = np.unravel_index(flat.argmax(axis=1), ridges.shape[1:])
    return flat.max(axis=1) / TILE**2, np.column_stack([SLOPES[first], SLOPES[second]]), depth


def towards_fissure(centres: Vectors, log_odds: Floats, points: Vectors, step_mm: float) -> Floats:
    """What to add to the cells' log odds so that they are zero at these points: a Gaussian process's mean."""
    seen, cells = ((some - points.mean(axis=0)).astype(np.float32) for some in (points, centres))
    distances = np.sqrt(((seen**2).sum(axis=1)[:, None] + (cells**2).sum(axis=1) - 2 * seen @ cells.T).clip(min=0))
    near = (1 - distances / np.float32(1.5 * step_mm)).clip(min=0)
    inside = near.sum(axis=1) > 0.5  # of the lung
    at_points = (near @ log_odds)[inside] / near.sum(axis=1)[inside]
    between = np.linalg.norm(seen[inside, None] - seen[inside], axis=-1)
    weights = np.linalg.solve(np.exp(-between / PULL_MM) + POINT_NOISE * np.eye(len(between)), -at_points)
    return weights.astype(np.float32) @ np.exp(distances[inside] / np.float32(-PULL_MM))
