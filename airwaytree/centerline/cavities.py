"""Background inside the lumen, which noise and mucus leave in a segmentation."""

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.graphs import components
from airwaytree.images.runs import expand, overlaps

MAX_HOLE_MM = 12.0
MIN_OPEN_VOXELS = 10  # fewer, and open to the outside, is a dimple in the wall


def find_cavities(keys: Indices, shape: Indices, x_spacing: float) -> tuple[Indices, int]:
    """The keys of the background to fill, and the number of cavities. `keys` rise, and the box has a margin.

    A cavity is closed on all sides, or is a small hole in an axial slice: the core of a hollow airway is often open to
    the outside somewhere along its length. Either way it lies between two runs of one row.
    """
    breaks = np.flatnonzero(np.diff(keys) > 1)
    starts = np.concatenate([[0], keys[breaks] + 1, keys[-1:] + 1])
    stops = np.concatenate([keys[:1], keys[breaks + 1], [shape.prod()]])
    inner = starts // shape[0] == stops // shape[0]
    inner[[0, -1]] = False
    gaps = np.flatnonzero(inner)
    outside = len(gaps)
    numbers = np.where(inner, np.cumsum(inner) - 1, outside)

    def neighbours(step: int) -> Indices:
        pairs = [overlaps(starts[gaps] + shift, stops[gaps] + shift, starts, stops) for shift in (step, -step)]
        first, second = np.concatenate(pairs, axis=1)
        return np.array([first, numbers[second]])

    in_slice = neighbours(shape[0])
    links = np.hstack([in_slice, neighbours(shape[0] * shape[1])])
    pieces, holes = (components(first, second, outside + 1) for first, second in (links, in_slice))
    widths = stops[gaps] - starts[gaps]
    walls = starts[gaps] - stops[gaps - 1] + starts[gaps + 1] - stops[gaps]
    # What is wider than the lumen beside it is the space inside a loop of bronchi.
    too_wide = (widths > 1.5 * walls) | (widths * x_spacing > MAX_HOLE_MM)
    enclosed = pieces[:-1] != pieces[outside]
    filled = enclosed | ~np.isin(holes[:-1], [*holes[:-1][too_wide], holes[outside]])

    among_filled = links[:, np.append(filled, False)[links].all(axis=0)]
    cavities = components(among_filled[0], among_filled[1], outside + 1)[:-1]
    filled &= enclosed | (np.bincount(cavities, widths) >= MIN_OPEN_VOXELS)[cavities]
    return expand(starts[gaps[filled]], stops[gaps[filled]]), len(np.unique(cavities[filled]))
