"""Smoothing and resampling along every branch of a tree at once."""

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.tree.tree import Tree


def window_sums(tree: Tree, values: Floats, half_widths: Floats | float) -> Floats:
    """Sums of `values` (P, ...) over a window of `half_widths` points on either side, within each branch."""
    middles = np.arange(len(values)) + 0.5
    low = np.maximum(middles - half_widths, tree.offsets[:-1][tree.point_branches])
    high = np.minimum(middles + half_widths, tree.offsets[1:][tree.point_branches])
    totals = np.cumsum(values, axis=0) - values

    def total_before(positions: Floats) -> Floats:
        whole = positions.astype(np.intp).clip(max=len(values) - 1)
        return totals.take(whole, axis=0) + (values.take(whole, axis=0).T * (positions - whole)).T

    return total_before(high) - total_before(low)


def smoothed(tree: Tree, half_widths: Floats | float) -> Vectors:
    """The points under a moving average that narrows towards each branch's ends, which stay where they are."""
    positions = np.arange(len(tree.points)) + 0.5
    room = np.minimum(
        positions - tree.offsets[:-1][tree.point_branches], tree.offsets[1:][tree.point_branches] - positions
    )
    half_widths = np.minimum(half_widths, room)
    averages = window_sums(tree, tree.points, half_widths) / (2 * half_widths[:, None])
    return np.where(room[:, None] < 1, tree.points, averages)


def tangents(tree: Tree, half_widths: Floats | float) -> Vectors:
    steps = np.diff(tree.points, axis=0, prepend=tree.points[:1])
    steps[tree.offsets[:-1]] = 0
    return unit(window_sums(tree, steps + np.roll(steps, -1, axis=0), half_widths))


def branch_sums(tree: Tree, values: Floats) -> Floats:
    return np.add.reduceat(values, tree.offsets[:-1], axis=0)


def resampled(tree: Tree, step: float) -> Tree:
    """The same branches with evenly spaced points, at most `step` apart."""
    counts = np.ceil(tree.lengths / step).astype(np.intp).clip(min=1) + 1
    offsets = np.append(0, np.cumsum(counts))
    branches = np.repeat(np.arange(len(tree)), counts)
    fractions = (np.arange(offsets[-1]) - offsets[branches]) / (counts[branches] - 1)
    points = tree.interpolate(tree.points, branches, fractions)
    radii = tree.interpolate(tree.radii[:, None], branches, fractions)[:, 0]
    points[offsets[:-1]], points[offsets[1:] - 1] = tree.starts, tree.ends
    return Tree.from_arrays(tree.parents, offsets, points, radii)


def filled_along(tree: Tree, values: Floats, otherwise: Floats) -> Floats:
    """`values` with each NaN interpolated within its branch, or taken from `otherwise` if the branch has no value."""
    positions: Indices = np.flatnonzero(np.isfinite(values))
    if not len(positions):
        return otherwise
    first, last = np.searchsorted(positions, tree.offsets[:-1]), np.searchsorted(positions, tree.offsets[1:]) - 1
    low, high = (positions.take(end, mode="clip")[tree.point_branches] for end in (first, last))
    inner = np.interp(np.arange(len(values)).clip(low, high), positions, values[positions])
    return np.where((first <= last)[tree.point_branches], inner, otherwise)
