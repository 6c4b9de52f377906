"""What a lung mask's labels are: which is the right lung or the left, and which is which lobe."""

from collections.abc import Sequence

import numpy as np

from airwaytree.arrays import Flags, Floats, Vectors
from airwaytree.planning.cells import Cells

EROSIONS = (2, 3, 4, 6)  # cells; lungs meet in front of the heart, in emphysema over some 40 mm
OVER_THE_MIDLINE = 0.25  # the most of one lung that lies on the other side of the carina
LEAST_CORE = 0.02  # of the largest; what else survives an erosion is a crumb
# Shares of a lung, around the 5% to 72% of the lobes in 27 real lobe masks. Labels outside them may be a lung and a
# tumour, so they are lobes only if the lobes' bronchi are in them.
LOBE_SHARES = (0.03, 0.85)
WITHIN_A_LOBE = 0.75  # a further label with this much in one lobe, such as the lingula, is a part of that lobe


def right_cells(cells: Cells, part: Flags, rightward: Floats, bronchi: Sequence[Vectors]) -> Flags:
    """Which cells are in the right lung. A part that holds both lungs is cut where it is thinnest.

    Args:
        cells: The grid.
        part: The cells of one label.
        rightward: For every cell, how far right of the carina it is.
        bronchi: Points on the segmental bronchi of the right lung, and those of the left.
    """
    from scipy import ndimage

    right, undecided = _sides_of(cells, part.astype(np.int8), rightward, bronchi)
    if not undecided.any():
        return np.full(cells.shape, right[1])
    for erosions in EROSIONS:
        cores, _ = ndimage.label(ndimage.binary_erosion(part, iterations=erosions))
        sizes = np.bincount(cores.ravel())
        cores[(sizes < LEAST_CORE * sizes[1:].max(initial=0))[cores]] = 0
        right, undecided = _sides_of(cells, cores, rightward, bronchi)
        if cores.any() and not undecided.any():
            sides = np.where(right, 1, 2).astype(np.uint8)[cores] * (cores > 0)
            return _grown(sides, part, 3 * erosions) == 1
    return rightward > 0


def _sides_of(cells: Cells, pieces: np.ndarray, rightward: Floats, bronchi: Sequence[Vectors]) -> tuple[Flags, Flags]:
    """For each numbered piece, whether it is on the right, and whether it may hold some of both lungs."""
    count, inside = int(pieces.max()) + 1, pieces > 0
    sizes = np.bincount(pieces[inside], minlength=count)
    share = np.bincount(pieces[inside], rightward[inside] > 0, count) / sizes.clip(min=1)
    of_right, of_left = (np.bincount(cells.at(pieces, points), minlength=count) for points in bronchi)
    both = (np.minimum(share, 1 - share) > OVER_THE_MIDLINE) | (np.minimum(of_right, of_left) > 2)
    return np.where(of_right == of_left, share > 0.5, of_right > of_left), both & (sizes > 0)


def _grown(sides: np.ndarray, part: Flags, steps: int) -> np.ndarray:
    """Both sides grow through the part at the same pace. What neither reaches goes to the nearer."""
    from scipy import ndimage

    for _ in range(steps):
        beside = np.zeros_like(sides)
        for axis in range(3):
            source, target = np.moveaxis(sides, axis, 0), np.moveaxis(beside, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        np.copyto(sides, np.minimum(beside, 2), where=part & (sides == 0))
    return sides[tuple(ndimage.distance_transform_cdt(sides == 0, return_distances=False, return_indices=True))]


def lobes_of_parts(expected: Floats, bronchi: Floats) -> dict[int, int]:
    """For one lung, the lobe that each part is. It is empty unless the parts are that lung's lobes.

    Args:
        expected: (parts, lobes) how many of a part's voxels each lobe would get from the airways alone.
        bronchi: (parts, lobes) how much of each lobe's bronchi lies in a part.
    """
    from scipy.optimize import linear_sum_assignment

    shares = expected / expected.sum(axis=0).clip(min=1e-9)
    holds = bronchi / bronchi.sum(axis=0).clip(min=1)
    sizes = expected.sum(axis=1) / expected.sum()
    # After a lobectomy there is no label for the lobe that has no bronchus.
    for lobes in (np.arange(shares.shape[1]), np.flatnonzero(bronchi.any(axis=0))):
        if not min(2, shares.shape[1]) <= len(lobes) <= len(shares):
            continue
        parts, columns = linear_sum_assignment((shares + holds / 2)[:, lobes], maximize=True)
        pairs = parts, lobes[columns]
        own_bronchi, large = holds[pairs] > 0.5, sizes[parts] > LOBE_SHARES[0]
        if own_bronchi.all() or ((own_bronchi | large).all() and sizes.max() < LOBE_SHARES[1]):
            likeliest = lobes[expected[:, lobes].argmax(axis=1)].tolist()
            within_one = np.flatnonzero(expected.max(axis=1) > WITHIN_A_LOBE * expected.sum(axis=1)).tolist()
            further = {part: likeliest[part] for part in within_one}
            return further | dict(zip(parts.tolist(), pairs[1].tolist(), strict=True))
    return {}
