"""The volumes that training blocks are cut from: anatomy made up around a real tree, or a labelled CT."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from airwaytree.arrays import Floats, Indices, Vectors
from airwaytree.centerline.extraction import extract
from airwaytree.images import CT, Mask
from airwaytree.segmentation.chest import Chest, survey
from airwaytree.segmentation.grids import box, network_grid
from airwaytree.segmentation.tubes import Tubes, arteries_beside, distances, tubes_of, with_twigs

SYNTHETIC_STEP_MM = 0.6
MARGIN_MM = 30.0
REACH_MM = 3.0  # past the thickest wall
MASK_EXCESS_MM = 0.2  # masks draw a small airway about this much wider than its lumen, all around


class Volume(NamedTuple):
    """Fields are float16 (3, z, y, x). The first two are the mm to the lumen's surface, and that lumen's radius."""

    fields: np.ndarray  # the third is the mm to a vessel's surface or, in a scan, Hounsfield units
    steps: Floats  # (3,) mm
    centres: Vectors  # (N, 3) mm from the first voxel: where blocks are cut
    is_scan: bool


def synthetic_volume(mask: Mask, random: np.random.Generator) -> Volume:
    """The mask's tree, grown on to airways too thin to see, with an artery beside each."""
    real = tubes_of(extract(mask).tree)
    points = real.points[:, ::-1] - real.points.min(axis=0)[::-1] + MARGIN_MM
    real = Tubes(points, (real.radii - MASK_EXCESS_MM).clip(min=0.5), real.parents)
    side_buds = np.flatnonzero((real.radii < 2) & (random.random(len(points)) < 0.05))
    airways = with_twigs(real, np.union1d(real.tips, side_buds), 2, random)
    arteries = arteries_beside(airways, random)
    arteries = with_twigs(arteries, arteries.tips[::2], 2, random)
    shape, steps = ((points.max(axis=0) + MARGIN_MM) / SYNTHETIC_STEP_MM).astype(int), np.full(3, SYNTHETIC_STEP_MM)
    fields = [*distances(airways, shape, steps, REACH_MM), distances(arteries, shape, steps, 1.2)[0]]
    return Volume(np.array(fields, np.float16), steps, _centres(real), is_scan=False)


def scan_volume(ct: CT, mask: Mask, random: np.random.Generator) -> Volume:
    """An adult's CT with axial slices, as the network sees it, and its airway mask."""
    grid, tubes = network_grid(ct), tubes_of(extract(mask).tree)
    chest = survey(ct)
    low, high = chest.box_on(grid)
    shape = high - low
    tubes = tubes._replace(points=(grid.from_ras(tubes.points) - low) * grid.steps)
    distance, radius = distances(tubes, shape, grid.steps, REACH_MM)

    # Near its surface the mask itself says where the lumen is, as airways are not round.
    near = np.argwhere(ndimage.maximum_filter(distance < REACH_MM, 3))
    inside = np.zeros(shape, np.float32)
    for shift in (-0.25, 0.25):
        inside[tuple(near.T)] += mask.contains(grid.to_ras(near + low + [shift, 0, 0])) / 2
    inside = 0.6 * inside + 0.4 * ndimage.uniform_filter(inside, 3)
    edge = 1.4 * (0.45 - inside)
    distance = np.where(
        inside > 0.99, np.minimum(distance, edge), np.where(inside > 0.01, edge, distance.clip(min=0.8))
    )
    radius[(inside > 0.01) & (radius == 0)] = 8
    fields, on_tree = np.array([distance, radius, grid.hu(low, shape)], np.float16), _centres(tubes)
    elsewhere = (grid.from_ct(chest.grid.to_ct(_look_alikes(chest, mask, random))) - low) * grid.steps
    on_tree = random.choice(on_tree, 2 * len(elsewhere))
    return Volume(fields, grid.steps, np.concatenate([on_tree, elsewhere]), is_scan=True)


def _look_alikes(chest: Chest, mask: Mask, random: np.random.Generator) -> Indices:
    """Places to learn what is no airway: air hemmed in by tissue, as in the gut and the lung's edges, and any lung."""
    around = box(*chest.corners)
    air = chest.air[around]
    hemmed = air & (ndimage.uniform_filter(air.astype(np.float32), 7) < 0.4)
    kinds = [(hemmed, 2400), (air, 1300), (chest.hu[around] > -200, 300)]
    places = np.concatenate([random.choice(np.argwhere(kind), count) for kind, count in kinds]) + chest.corners[0]
    return places[~mask.contains(chest.grid.to_ras(places))]


def _centres(tubes: Tubes) -> Vectors:
    """Wide airways count double, as they are a small share of the length."""
    return np.concatenate([tubes.points, tubes.points[tubes.radii > 3]])
