"""Draws the lumen on the CT's own grid, with the edges of the wider airways at the half maximum."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from airwaytree.arrays import Flags, Floats, Indices, unit
from airwaytree.segmentation.grids import Grid
from airwaytree.segmentation.growing import CERTAIN, Evidence
from airwaytree.segmentation.joining import LUMEN, NEIGHBOURS, Lumen

RESOLVED_MM = 2.0  # in a lumen of a smaller radius, blur keeps the middle from being as dark as air
EDGE_MM = 1.0  # the network's edge is moved by this much at most
WALL_MM = np.arange(-0.5, 2.6, 0.6)  # where to look for the wall's peak, from the network's edge
WALL_HU = (-650, 50)  # less is the opening of a branch. More is cartilage or contrast, which lie behind the wall


def lumen_voxels(lumen: Lumen, evidence: Evidence) -> Indices:
    """Rising indices into the flattened CT."""
    grid, shape = evidence.grid, evidence.grid.ct.hu.shape
    near = _grown(lumen.voxels, evidence.probability.shape)
    probability = np.zeros(evidence.probability.shape, np.uint8)
    probability[tuple(near.T)] = np.minimum(evidence.probability[tuple(near.T)], int(LUMEN * CERTAIN))
    probability[tuple(lumen.voxels.T)] = evidence.probability[tuple(lumen.voxels.T)]

    voxels = _ct_voxels_in(near + evidence.low, grid)
    places = grid.from_ct(voxels) - evidence.low
    inside = ndimage.map_coordinates(probability, places.T, np.float32, order=1) > LUMEN * CERTAIN
    inside = _at_half_maximum(inside, voxels, places, lumen, evidence)

    # An airway that runs between two slices, or is thinner than a voxel, still leaves an unbroken line.
    middles = [_run_middles(lumen.voxels, axis) for axis in range(3) if grid.ratios[axis] < 1]
    lines = grid.to_ct(np.vstack([lumen.threads.astype(float), *middles]) + evidence.low).round().astype(int)
    drawn = np.concatenate([voxels[inside], lines, _ct_voxels_in(lumen.threads + evidence.low, grid)])
    return np.unique(np.ravel_multi_index(tuple(drawn.T), shape, mode="clip"))


def _grown(voxels: Indices, shape: tuple[int, ...]) -> Indices:
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    marked = np.zeros(np.prod(shape), bool)
    flat = voxels @ strides
    for step in NEIGHBOURS @ strides:
        marked[flat + step] = True
    return np.column_stack(np.unravel_index(np.flatnonzero(marked), shape))


def _ct_voxels_in(voxels: Indices, grid: Grid) -> Indices:
    """The CT's voxels whose centres lie in these voxels of the grid."""
    firsts, stops = (np.ceil(grid.to_ct(voxels + side)).astype(np.int32) for side in (-0.5, 0.5))
    stops = np.minimum(stops, grid.ct.hu.shape)
    found = (firsts + np.array(offset, np.int32) for offset in np.ndindex(*np.ceil(grid.ratios).astype(int)))
    return np.concatenate([own[((own >= 0) & (own < stops)).all(axis=1)] for own in found])


def _at_half_maximum(inside: Flags, voxels: Indices, places: Floats, lumen: Lumen, evidence: Evidence) -> Flags:
    """Near the edge of a wide airway, lumen is what lies before the wall's peak and is under half as dense."""
    grid = evidence.grid

    def hu_at(places: Floats) -> Floats:
        return ndimage.map_coordinates(grid.ct.hu, grid.to_ct(places + evidence.low).T, np.float32, 1, "nearest").T

    core = np.flatnonzero(lumen.depths > RESOLVED_MM)
    if not len(core):
        return inside
    air = np.median(hu_at(lumen.voxels[core[lumen.depths[core] > 0.6 * lumen.depths.max()]]))
    tree = KDTree(lumen.voxels[core] * grid.steps, balanced_tree=False)
    apart, nearest = tree.query(places * grid.steps, distance_upper_bound=RESOLVED_MM + 2 * EDGE_MM)
    close = np.flatnonzero(apart < np.inf)
    centres = core[nearest[close]]
    beyond = apart[close] - (lumen.depths[centres] - grid.steps.mean() / 3)  # mm outside the network's edge
    edge = np.abs(beyond) < EDGE_MM
    close, centres, beyond = close[edge], centres[edge], beyond[edge]

    outward = unit((places[close] - lumen.voxels[centres]) * grid.steps) / grid.steps
    profiles = np.array([hu_at(places[close] + outward * (mm - beyond)[:, None]) for mm in WALL_MM]).clip(
        max=WALL_HU[1]
    )
    peaks = profiles.max(axis=0)
    is_lumen = (grid.ct.hu[tuple(voxels[close].T)] < (air + peaks) / 2) & (beyond < WALL_MM[profiles.argmax(axis=0)])
    inside = inside.copy()
    inside[close] = np.where(peaks > WALL_HU[0], is_lumen, inside[close])
    return inside


def _run_middles(voxels: Indices, axis: int) -> Floats:
    """The middle of each unbroken run of voxels along this axis."""
    others = np.delete(voxels, axis, axis=1)
    keys = (others[:, 0] << 40) + (others[:, 1] << 20) + voxels[:, axis]
    order = np.argsort(keys)
    breaks = np.diff(keys[order]) != 1
    return (voxels[order[np.append(True, breaks)]] + voxels[order[np.append(breaks, True)]]) / 2
