"""A first look at the whole scan, at 2 mm: the air inside the body, the midline, and where the trachea may be."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.errors import InputError
from airwaytree.images import CT
from airwaytree.segmentation.grids import Grid

COARSE_MM = 2.0
AERATED_HU = -400  # halfway between lung and soft tissue, so the edge lies at the pleura
GAS_HU = -960  # lung has some tissue in it, and bowel gas and the air around the patient have none
DENSE_HU = 150  # bone and contrast
LEAST_LUNG_ML = 15  # a newborn's lungs hold over 100
TRACHEA_AREAS_MM2 = (10, 900)  # from an infant's, or a thin tube's, to a dilated one
SEEDS = 4  # the oesophagus or a bulla may look more like a trachea than the trachea does
BOWEL_MM3 = 500  # empirical: an air bronchogram shows as smaller pieces at this resolution
SMALL_ADULT_MM = 200  # the width or height of the lungs, whichever is more
ABOVE_LUNGS_MM = 30  # about where the larynx begins
WIDEST_GAS_MM = 24  # the side of a cube, which fits only a trachea of over 34 mm

IN_SLICE = np.zeros((3, 3, 3), bool)
IN_SLICE[1] = ndimage.generate_binary_structure(2, 1)


@dataclass(frozen=True, eq=False)
class Chest:
    """A child's scan is enlarged to an adult's size, so every length in mm that the segmenter uses is an adult's."""

    ct: CT
    scale: float  # RAS points on `grid` are this many times those of `ct`
    grid: Grid
    hu: Floats
    air: Flags  # inside the body
    parenchyma: Flags  # the part of that which is surely lung
    unseen: Flags  # outside the scanner's field of view
    barred: Flags  # where no airway can be: air around the patient, bowel gas, and gas too wide for a trachea
    enclosed: Flags  # gas whose space in its slice is as small as a trachea
    midline: float  # its R coordinate
    seeds: Vectors  # RAS points that may lie in the trachea or a main bronchus
    corners: Indices  # (2, 3) the box on this grid in which to look for airways

    def box_on(self, grid: Grid) -> Indices:
        """The same corners on another grid."""
        return (grid.from_ct(self.grid.to_ct(self.corners - 0.5)) + 0.5).round().astype(int).clip(0, grid.shape)


def survey(ct: CT) -> Chest:
    chest = _survey(ct, 1)
    size = np.ptp(np.argwhere(chest.parenchyma) * chest.grid.steps, axis=0).max()
    return chest if size > SMALL_ADULT_MM else _survey(ct, SMALL_ADULT_MM / float(size))


def _survey(ct: CT, scale: float) -> Chest:
    enlarged = replace(ct, ijk_to_ras=np.diag([scale, scale, scale, 1]) @ ct.ijk_to_ras)
    grid = Grid(enlarged, np.rint(COARSE_MM / enlarged.spacing[::-1]).clip(min=1))
    hu = _block_means(ct.hu, grid.ratios.astype(int))
    slices = np.moveaxis(hu, grid.upward, 0)
    unseen = np.broadcast_to(ndimage.binary_dilation((np.ptp(slices, axis=0) == 0) & (slices[0] < -900)), slices.shape)
    air, unseen = (np.moveaxis(mask, 0, grid.upward) for mask in (_inner_air(slices, unseen), unseen))
    parenchyma = ndimage.binary_erosion(air, iterations=2) & (hu > GAS_HU)

    spaces, count = ndimage.label(air)
    volumes_ml = np.bincount(spaces[parenchyma], minlength=count + 1) * grid.steps.prod() / 1000
    if volumes_ml.max() < LEAST_LUNG_ML:
        raise InputError(f"{ct.source} shows no lungs, so it is not a chest CT. Give a CT of the chest.")
    in_lungs = (volumes_ml > 0.1 * volumes_ml.max())[spaces]
    parenchyma &= in_lungs
    areas = np.moveaxis(parenchyma, grid.upward, 0).sum(axis=(1, 2))
    np.moveaxis(parenchyma, grid.upward, 0)[areas < 0.04 * areas.max()] = False  # the trachea in the neck
    lung = np.argwhere(parenchyma)
    margin = ABOVE_LUNGS_MM / grid.steps + 2
    corners = np.array([lung.min(axis=0) - margin, lung.max(axis=0) + 1 + margin]).astype(int).clip(0, hu.shape)
    cube = (WIDEST_GAS_MM / grid.steps).astype(int) | 1
    wide = ndimage.maximum_filter(ndimage.minimum_filter(hu < GAS_HU + 30, cube), cube)
    barred = wide | ndimage.binary_dilation((hu < AERATED_HU) & ~air | _bowel_gas(grid, spaces, in_lungs, lung))
    enclosed = _enclosed_gas(grid, hu, air)
    seeds = _seeds(grid, enclosed, corners)
    return Chest(
        ct, scale, grid, hu, air, parenchyma, unseen, barred, enclosed, _midline(grid, hu, lung), seeds, corners
    )


def _block_means(hu: np.ndarray, ratios: Indices) -> Floats:
    def means(values: np.ndarray, ratio: int) -> Floats:
        values = np.concatenate([values, np.repeat(values[-1:], -len(values) % ratio, axis=0)])
        return values.reshape(-1, ratio, values.shape[1]).mean(axis=1)

    slabs = (
        hu[k : k + ratios[0]].clip(-1024, 1000).mean(axis=0, dtype=np.float32) for k in range(0, len(hu), ratios[0])
    )
    return np.array([means(means(slab, ratios[1]).T, ratios[2]).T for slab in slabs])


def _inner_air(slices: Floats, unseen: Flags) -> Flags:
    """Each slice's spaces that lie mostly between parts of the body, or mostly on such a space in the next slice.

    A lung that the field of view cuts open is still one of those.
    """
    body = ndimage.binary_opening(slices > AERATED_HU, IN_SLICE, iterations=2)  # without the table's shell
    between = np.zeros(slices.shape, bool)
    for axis in (1, 2):
        after = np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
        between |= np.logical_or.accumulate(body, axis) & after
    spaces, count = ndimage.label((slices < AERATED_HU) & ~unseen, IN_SLICE)
    most = 0.6 * np.bincount(spaces.ravel())
    most[0] = np.inf
    inner = np.bincount(spaces[between], minlength=count + 1) > most
    for ordered in (spaces, spaces[::-1]):
        for before, own in pairwise(ordered):
            inner |= np.bincount(own[inner[before]], minlength=count + 1) > most
    return inner[spaces]


def _bowel_gas(grid: Grid, spaces: Indices, in_lungs: Flags, lung: Indices) -> Flags:
    """Pockets apart from the lungs, which lie wholly below their middle and are larger than a bronchus."""
    others = np.argwhere((spaces > 0) & ~in_lungs)
    own, count = spaces[tuple(others.T)], spaces.max() + 1
    is_high = np.bincount(own, grid.to_ras(others)[:, 2] > np.median(grid.to_ras(lung[::50])[:, 2]), count) > 0
    return (~is_high & (np.bincount(own, minlength=count) * grid.steps.prod() > BOWEL_MM3))[spaces]


def _midline(grid: Grid, hu: Floats, lung: Indices) -> float:
    """The middle of the body beside the lungs. The spine and sternum count most, as cropping does not move them."""
    levels = lung[:, grid.upward]
    body = np.argwhere(hu > AERATED_HU)[::7]
    body = body[(levels.min() <= body[:, grid.upward]) & (body[:, grid.upward] <= levels.max())]
    return float(np.median(np.repeat(grid.to_ras(body)[:, 0], np.where(hu[tuple(body.T)] > DENSE_HU, 30, 1))))


def _enclosed_gas(grid: Grid, hu: Floats, air: Flags) -> Flags:
    up = grid.upward
    spaces = np.moveaxis(ndimage.label(np.moveaxis(air & (hu < -600), up, 0), IN_SLICE)[0], 0, up)
    areas = np.bincount(spaces.ravel()) * grid.steps.prod() / grid.steps[up]
    return ((TRACHEA_AREAS_MM2[0] < areas) & (areas < TRACHEA_AREAS_MM2[1]))[spaces] & (hu < -820)


def _seeds(grid: Grid, enclosed: Flags, corners: Indices) -> Vectors:
    """Points in the longest columns of gas that tissue encloses in every slice."""
    up, (columns, _) = grid.upward, ndimage.label(enclosed)
    voxels = np.argwhere(columns)
    voxels = voxels[((corners[0] <= voxels) & (voxels < corners[1])).all(axis=1)]
    own = columns[tuple(voxels.T)]
    heights = np.bincount(np.unique(np.column_stack([own, voxels[:, up]]), axis=0)[:, 0], minlength=1)
    seeds = []
    for column in np.argsort(-heights, kind="stable")[: min(SEEDS, np.count_nonzero(heights))]:
        members = voxels[own == column]
        members = members[np.argsort(members[:, up], kind="stable")]
        seeds += [members[len(members) // 5], members[-1 - len(members) // 5]]
    return grid.to_ras(np.reshape(seeds, (-1, 3)))
