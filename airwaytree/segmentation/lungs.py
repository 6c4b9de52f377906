"""The two lungs: the air that the bronchi lead into, without the airways, and with its vessels closed over."""

import numpy as np
from scipy import ndimage

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.images import Lungs, Mask
from airwaytree.segmentation.chest import AERATED_HU, Chest
from airwaytree.segmentation.grids import Grid, box
from airwaytree.tree import Note

LATERAL_MM = 45  # neither lung reaches this far over the midline, unless the other is missing
SURE_SHARE = 0.15  # empirical: a space with less parenchyma than this is gas
CLOSING_MM = 5  # the radius of the widest vessel within a lung
MAX_CUT_MM2 = 2000  # a cut of this area takes about 1% off an adult's lungs
CONSOLIDATION_MM = 30  # the radius of the widest hollow that is taken for consolidation
HAZY_HU = -170  # less dense than fat, so a thick layer of it is lung
MAX_DENSE = 0.08  # the share of a lung that is not aerated. Its vessels make 2 to 5%
RIGHT, LEFT = 1, 2


def find_lungs(chest: Chest, airway: Mask) -> tuple[Lungs, tuple[Note, ...]]:
    grid, around = chest.grid, box(*chest.corners)
    hu, low = chest.hu[around], chest.corners[0]
    in_airway = np.zeros(chest.hu.shape, bool)
    to_ct = np.linalg.inv(chest.ct.ijk_to_ras) @ airway.ijk_to_ras
    kji = np.rint(airway.ijk.T @ to_ct[:3, :3].T + to_ct[:3, 3])[:, ::-1]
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
    sure = np.bincount(spaces[chest.parenchyma[around]], minlength=len(sizes))
    sure[0] = 0
    cores = (sure > np.maximum(0.01 * sure.max(), SURE_SHARE * sizes))[spaces]
    air = ndimage.binary_dilation(cores, iterations=3, mask=air)
    air = ndimage.binary_dilation(air, iterations=2, mask=chest.air[around] & ~ndimage.binary_opening(in_airway))

    sides = _sides(air, hu, rightward)
    peripheral = in_airway & (np.abs(rightward) > LATERAL_MM + 15)
    airless = peripheral & ~ndimage.binary_dilation(air, iterations=4)
    hazy = ndimage.binary_opening((hu < HAZY_HU) & (hu > AERATED_HU), iterations=2)
    closed = []
    for side, sign in ((RIGHT, 1), (LEFT, -1)):
        lung = _with_consolidation(sides == side, (airless | hazy) & (sign * rightward > LATERAL_MM), grid)
        closed.append(_closed(lung, grid) & ((sides == side) | (sides == 0)))
    closed = [own & ~other for own, other in zip(closed, closed[::-1], strict=True)]
    both = closed[0] | closed[1]

    scanned = np.pad(~chest.unseen, 1)[box(low, chest.corners[1] + 2)]
    cut = both & ~ndimage.binary_erosion(scanned)[1:-1, 1:-1, 1:-1]
    parts = tuple(_on_ct_grid(lung, chest, airway_voxels) for lung in closed)
    lungs = Lungs(parts, cut_off=bool(cut.sum() * grid.steps.prod() ** (2 / 3) > MAX_CUT_MM2))
    return lungs, _notes(
        lungs, is_dense=np.mean(hu[ndimage.binary_erosion(both, iterations=2)] > AERATED_HU) > MAX_DENSE
    )


def _notes(lungs: Lungs, is_dense: bool) -> tuple[Note, ...]:
    notes = []
    if lungs.cut_off:
        message = "The scan leaves out part of the lungs, so there is no lung volume and no airway-to-lung ratio."
        notes.append(Note("lungs-cut-off", message))
    if is_dense:
        message = (
            "Much of the lung is dense. Where it is airless its edge does not show, so the lung volume may be too low "
            "and the airway-to-lung ratio too high. Check the lung mask."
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


def _with_consolidation(lung: Flags, signs: Flags, grid: Grid) -> Flags:
    """With the hollows of the aerated lung that show `signs` of being lung: a bronchus, or dense ground glass."""
    if not signs.any() or not lung.any():
        return lung
    margin = np.ceil(CONSOLIDATION_MM / grid.steps).astype(int) + 1
    pieces, _ = ndimage.label(signs, np.ones((3, 3, 3)))
    touching = np.isin(pieces, pieces[ndimage.binary_dilation(lung, iterations=6) & signs])
    (around,) = ndimage.find_objects((lung | touching).astype(np.uint8))
    near = ndimage.distance_transform_edt(
        np.pad(~(lung | touching)[around], margin[:, None], constant_values=True), grid.steps
    )
    hull = np.zeros_like(lung)
    hull[around] = (ndimage.distance_transform_edt(near <= CONSOLIDATION_MM, grid.steps) > CONSOLIDATION_MM)[
        box(margin, -margin)
    ]
    hollows, _ = ndimage.label(ndimage.binary_opening(hull & ~lung, iterations=2))
    found = np.isin(hollows, hollows[touching]) & (hollows > 0)
    return lung | touching | ndimage.binary_dilation(found, iterations=3, mask=hull)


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


def _on_ct_grid(lung: Flags, chest: Chest, airway_voxels: Indices) -> Mask:
    """Interpolated a slice at a time, and without the airway's voxels."""
    ct, grid, low = chest.ct, chest.grid, chest.corners[0]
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
    return Mask(ct.source, ct.size, ct.ijk_to_ras, np.concatenate(starts), np.concatenate(stops))


def _linear(count: int, coarse: int, ratio: float) -> Floats:
    """The (count, coarse) matrix of linear interpolation."""
    places = ((np.arange(count) + 0.5) / ratio - 0.5).clip(0, coarse - 1)
    return (1 - np.abs(places[:, None] - np.arange(coarse))).clip(min=0).astype(np.float32)
