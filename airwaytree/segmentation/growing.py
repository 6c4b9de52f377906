"""Follows the airways outward from the seeds, and applies the network only where they lead."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import ndimage

from airwaytree.arrays import Floats, Indices
from airwaytree.segmentation.chest import GAS_HU, Chest
from airwaytree.segmentation.grids import Grid, box, gaussian, network_grid
from airwaytree.segmentation.network import BLOCK, Network

CERTAIN = 255  # probabilities are kept in a byte
FOLLOWED = 0.35  # a little under what counts as lumen, as the network is less sure near a block's faces
LEAST_VOXELS, CONVINCING = 8, 0.7  # empirical: a smaller or fainter speck is not worth a block
LARGELY, WIDE_MM3 = 0.4, 500  # empirical: the share of lumen in a column of gas, and its least volume
STRIDE = 6  # voxels by which a block is centred ahead of the front
WELL_SEEN = 20  # the weight of a voxel that is five or more voxels inside a block
MAX_BLOCKS = 750  # bounds the time. Real trees took 150 to 450, and the surest fronts are followed first
TRAINED_NOISE_HU = 80  # the most that training adds. Smoothing away more than that loses thin walls
USUAL_LUNG_HU = -820
MAX_GAIN, NOISE_AFTER_GAIN_HU = 1.7, 90  # empirical: more of either finds false twigs in noise

_RAMP = np.minimum(np.minimum(np.arange(BLOCK), np.arange(BLOCK)[::-1]) + 0.5, 8) / 8
WEIGHTS = np.ceil(32 * _RAMP[:, None, None] * _RAMP[:, None] * _RAMP).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the network saw in a box of its grid. It saw nothing within half a block of the box's faces."""

    grid: Grid
    low: Indices  # the box's first voxel
    probability: np.ndarray  # of lumen, from 0 to CERTAIN
    blocks: int


def follow_airways(chest: Chest, network: Network, progress: Callable[[int], None]) -> Evidence:
    """All lumen that shows in a block is followed, joined or not. That is how gaps and plugs are crossed."""
    grid = network_grid(chest.grid.ct)
    first, last = chest.box_on(grid)
    low, shape = first - BLOCK, last - first + 2 * BLOCK
    probability, seen = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    seeds = grid.from_ras(chest.seeds).round().astype(int).clip(first, last - 1) - low
    blur, noise = _noise_blur(chest, grid)
    max_gain = float(np.clip(NOISE_AFTER_GAIN_HU / max(noise, 1), 1, MAX_GAIN))

    order = count()
    fronts = [(-np.inf, next(order), seed[None], seed) for seed in seeds]  # priority, order, voxels, where seen from
    probability[tuple(seeds.T)] = CERTAIN
    blocks = 0
    while fronts and blocks < MAX_BLOCKS:
        priority, _, voxels, origin = heapq.heappop(fronts)
        voxels = voxels[(seen[tuple(voxels.T)] < WELL_SEEN) & (probability[tuple(voxels.T)] > FOLLOWED * CERTAIN)]
        if not len(voxels):
            continue
        heapq.heappush(fronts, (priority, next(order), voxels, origin))
        lead = voxels[probability[tuple(voxels.T)].argmax()]
        centre = lead + np.rint(STRIDE * (lead - origin) / max(np.abs(lead - origin).max(), 1)).astype(int)
        corner = centre - BLOCK // 2
        around = box(corner, corner + BLOCK)

        hu = np.moveaxis(_with_contrast(grid.hu(corner + low, (BLOCK,) * 3, blur), max_gain), grid.upward, 0)
        own = np.moveaxis(CERTAIN / (1 + np.exp(-network(hu).clip(-20, 20))), 0, grid.upward)
        places = corner + low + np.arange(BLOCK)[:, None]
        coarse = np.rint(chest.grid.from_ct(grid.to_ct(places))).astype(int).clip(0, chest.grid.shape - 1)
        a, b, c = ((first <= places) & (places < last)).T
        within = a[:, None, None] & b[:, None] & c & ~chest.barred[np.ix_(*coarse.T)]
        total = seen[around] + WEIGHTS
        probability[around] = np.rint((probability[around] * (total - WEIGHTS) + own * WEIGHTS) / total) * within
        seen[around] = np.minimum(total, 255)

        for strength, front in _fronts(probability[around], seen[around]):
            heapq.heappush(fronts, (-strength, next(order), front + corner, centre))
        blocks += 1
        progress(blocks)
    evidence = Evidence(grid, low, probability, blocks)
    _fill_wide_airways(evidence, chest)
    return evidence


def _fill_wide_airways(evidence: Evidence, chest: Chest) -> None:
    """Noisy or streaked air in a wide airway looks like lung. A column of gas that is largely lumen is all lumen."""
    around = box(*chest.corners)
    columns, _ = ndimage.label(chest.enclosed[around])
    gas = np.argwhere(columns)
    own = columns[tuple(gas.T)]
    firsts, middles, stops = (
        evidence.grid.from_ct(chest.grid.to_ct(gas + chest.corners[0] + side)) - evidence.low for side in (-0.5, 0, 0.5)
    )
    is_lumen = evidence.probability[tuple(middles.round().astype(int).T)] > CERTAIN / 2
    sizes = np.bincount(own)
    filled = ((np.bincount(own, is_lumen) > LARGELY * sizes) & (sizes * chest.grid.steps.prod() > WIDE_MM3))[own]
    for first, stop in zip(np.ceil(firsts[filled]).astype(int), np.ceil(stops[filled]).astype(int), strict=True):
        evidence.probability[box(first, stop)] = CERTAIN


def _with_contrast(hu: Floats, max_gain: float) -> Floats:
    """The block with the contrast that it would have in usual lung. A lumen shows less in dark, inflated lung."""
    sample = hu[::3, ::3, ::3]
    lung = float(np.median(np.append(sample[sample < -600], USUAL_LUNG_HU)))
    gain = np.clip((USUAL_LUNG_HU + 1000) / max(lung + 1000, 1), 1, max_gain if lung > GAS_HU else 1)
    return hu + float(gain - 1) * (hu - lung).clip(-150, 150)  # walls of small airways lie in this range


def _fronts(probability: np.ndarray, seen: np.ndarray) -> list[tuple[float, Indices]]:
    """For each piece of lumen in a block, how strong it is and its voxels that no block has yet seen well."""
    pieces, _ = ndimage.label(probability > FOLLOWED * CERTAIN, np.ones((3, 3, 3)))
    voxels = np.argwhere(pieces)
    own, values, unseen = (array[tuple(voxels.T)] for array in (pieces, probability, seen < WELL_SEEN))
    return [
        (float(np.sort(values[own == piece])[-4 * LEAST_VOXELS :].sum()), voxels[unseen & (own == piece)])
        for piece in np.unique(own[unseen])
        if np.count_nonzero(own == piece) >= LEAST_VOXELS and values[own == piece].max() > CONVINCING * CERTAIN
    ]


def _noise_blur(chest: Chest, grid: Grid) -> tuple[Floats, float]:
    """The blur in mm along each axis that brings the lungs' noise within the trained range, and the noise left."""
    lung = np.argwhere(chest.parenchyma)
    places = grid.from_ct(chest.grid.to_ct(lung[:: len(lung) // 40 + 1])).astype(int)
    in_slice = np.arange(3) != grid.upward
    samples = [
        np.moveaxis(grid.hu(place - 6 * in_slice, np.where(in_slice, 12, 1)), grid.upward, 0)[0] for place in places
    ]
    for sigma in np.arange(0, 1.2, 0.1):
        blur = gaussian(12, sigma)
        smooth = blur @ np.array(samples) @ blur.T
        noise = float(np.median(np.abs(smooth[:, 2:] - smooth[:, :-2]))) / 0.954  # as a standard deviation
        if noise < TRAINED_NOISE_HU:
            break
    return sigma * grid.steps * in_slice, noise
