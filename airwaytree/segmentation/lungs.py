"""The two lungs: the air that the bronchi lead into, without the airways, and with its vessels closed over."""

import numpy as np
from scipy import ndimage

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.images import Lungs, Mask
from airwaytree.segmentation.chest import Chest
from airwaytree.segmentation.grids import Grid, box
from airwaytree.tree import Note

LATERAL_MM = 45  # neither lung reaches this far over the midline, unless the other is missing
CLOSING_MM = 5  # the radius of the widest vessel within a lung
MAX_CUT_MM2 = 2000  # a cut of this area takes about 1% off an adult's lungs
DENSE_LUNG_HU = -650  # healthy lungs lie near -850 on inspiration, and -720 on expiration
MAX_AIRLESS = 0.05  # the share of the peripheral bronchi that may run over 6 mm from aerated lung
RIGHT, LEFT = 1, 2


def find_lungs(chest: Chest, airway: Mask) -> tuple[Lungs, tuple[Note, ...]]:
    grid, around = chest.grid, box(*chest.corners)
    hu, low = chest.hu[around], chest.corners[0]
    in_airway = np.zeros(chest.hu.shape, bool)
    kji = np.rint(grid.to_ct(grid.from_ras(airway.ijk.T @ airway.ijk_to_ras[:3, :3].T + airway.ijk_to_ras[:3, 3])))
    kji = kji[((kji >= 0) & (kji < grid.ct.hu.shape)).all(axis=1)].astype(int)
    airway_voxels = np.sort(np.ravel_multi_index(tuple(kji.T), grid.ct.hu.shape))
    in_airway[tuple((kji // grid.ratios.astype(int)).T)] = True
    in_airway = in_airway[around]
    origin, *ahead = grid.to_ras(low + np.vstack([np.zeros(3), np.eye(3)]))[:, 0] - chest.midline
    k, j, i = np.ix_(*(np.arange(count) * (one - origin) for count, one in zip(hu.shape, ahead, strict=True)))
    rightward = origin + k + j + i

    # Opening parts the lungs from what is left of the airways, and from gas under the diaphragm.
    air = chest.air[around] & ~ndimage.binary_dilation(ndimage.binary_opening(in_airway), np.ones((3, 3, 3)))
    spaces, _ = ndimage.label(ndimage.binary_erosion(air, border_value=1))
    sizes = np.bincount(spaces.ravel())
    lung = np.bincount(spaces[chest.parenchyma[around]], minlength=len(sizes))
    lung[0] = 0
    cores = (lung > np.maximum(0.01 * lung.max(), 0.15 * sizes))[spaces]
    air &= ndimage.binary_dilation(cores, iterations=3, mask=air)

    sides = _sides(air, hu, rightward)
    closed = [_closed(sides == side, grid) & ((sides == side) | (sides == 0)) for side in (RIGHT, LEFT)]
    closed = [own & ~other for own, other in zip(closed, closed[::-1], strict=True)]
    both = closed[0] | closed[1]

    scanned = np.pad(~chest.unseen, 1)[box(low, chest.corners[1] + 2)]
    cut = both & ~ndimage.binary_erosion(scanned)[1:-1, 1:-1, 1:-1]
    peripheral = in_airway & (np.abs(rightward) > LATERAL_MM + 15)
    parts = tuple(_on_ct_grid(lung, low, grid, airway_voxels) for lung in closed)
    lungs = Lungs(parts, cut_off=bool(cut.sum() * grid.steps.prod() ** (2 / 3) > MAX_CUT_MM2))
    airless = (peripheral & ~ndimage.binary_dilation(both, iterations=3)).sum() / max(peripheral.sum(), 1)
    return lungs, _notes(lungs, is_dense=np.median(hu[both]) > DENSE_LUNG_HU or airless > MAX_AIRLESS)


def _notes(lungs: Lungs, is_dense: bool) -> tuple[Note, ...]:
    notes = []
    if lungs.cut_off:
        message = "The scan leaves out part of the lungs, so there is no lung volume and no airway-to-lung ratio."
        notes.append(Note("lungs-cut-off", message))
    if is_dense:
        message = (
            "Much of the lung is dense or airless. Consolidation that reaches the pleura is not in the lung mask, so "
            "the lung volume is too low and the airway-to-lung ratio too high."
        )
        notes.append(Note("lungs-dense", message))
    for side, part in zip(("right", "left"), lungs.parts, strict=True):
        if len(part) < 0.1 * len(lungs.mask):
            notes.append(Note("lung-missing", f"The {side} lung is missing, airless or outside the scan."))
    return tuple(notes)


def _sides(air: Flags, hu: Floats, rightward: Floats) -> Indices:
    """RIGHT or LEFT for each voxel of air. Where the lungs touch, they part along the densest line between them."""
    import SimpleITK as sitk

    lateral = min(LATERAL_MM, float(np.ptp(rightward[air])) / 6)  # less in a child
    sides = (air * (RIGHT * (rightward > lateral) + LEFT * (rightward < -lateral))).astype(np.uint8)
    middle = ndimage.find_objects((np.abs(rightward) < lateral + 5).astype(np.uint8))[0]
    height = np.where(air[middle], ndimage.gaussian_filter(hu[middle].clip(-1000, 0), 1) / 4 + 250, 255).astype(
        np.uint8
    )
    basins = sitk.MorphologicalWatershedFromMarkers(*map(sitk.GetImageFromArray, (height, sides[middle])), False)
    sides[middle] = sitk.GetArrayFromImage(basins) * air[middle]
    return sides


def _closed(lung: Flags, grid: Grid) -> Flags:
    """With the vessels, nodules and patches of consolidation that it surrounds."""
    closed = np.zeros_like(lung)
    for around in ndimage.find_objects(lung.astype(np.uint8)):
        reach = np.ceil(CLOSING_MM / grid.steps).astype(int)
        offsets = np.indices(2 * reach + 1).T - reach
        ball = (np.linalg.norm(offsets * grid.steps, axis=-1) <= CLOSING_MM).T
        own = ndimage.binary_closing(np.pad(lung[around], reach[:, None]), ball)
        outside, _ = ndimage.label(~own)
        closed[around] = (outside != outside[0, 0, 0])[box(reach, own.shape - reach)]
    return closed


def _on_ct_grid(lung: Flags, low: Indices, grid: Grid, airway_voxels: Indices) -> Mask:
    """Interpolated a slice at a time, and without the airway's voxels."""
    shape, starts, stops = grid.ct.hu.shape, [airway_voxels[:0]], [airway_voxels[:0]]
    for around in ndimage.find_objects(lung.astype(np.uint8)):
        firsts = (np.array([span.start for span in around]) + low) * grid.ratios.astype(int)
        own = lung[around].astype(np.float32)
        counts = np.minimum(own.shape * grid.ratios.astype(int), shape - firsts)
        k, j, i = map(_linear, counts, own.shape, grid.ratios)
        for n, shares in enumerate(k):
            used = np.flatnonzero(shares)
            inside = np.zeros(shape[1:], bool)
            part = j @ np.tensordot(shares[used], own[used], 1) @ i.T > 0.5
            inside[box(firsts[1:], firsts[1:] + counts[1:])] = part
            offset = (firsts[0] + n) * inside.size
            first, last = np.searchsorted(airway_voxels, [offset, offset + inside.size])
            inside.ravel()[airway_voxels[first:last] - offset] = False
            changes = np.flatnonzero(np.diff(inside.ravel(), prepend=False, append=False)) + offset
            starts.append(changes[::2])
            stops.append(changes[1::2])
    return Mask(grid.ct.source, grid.ct.size, grid.ct.ijk_to_ras, np.concatenate(starts), np.concatenate(stops))


def _linear(count: int, coarse: int, ratio: float) -> Floats:
    """The (count, coarse) matrix of linear interpolation."""
    places = ((np.arange(count) + 0.5) / ratio - 0.5).clip(0, coarse - 1)
    return (1 - np.abs(places[:, None] - np.arange(coarse))).clip(min=0).astype(np.float32)
