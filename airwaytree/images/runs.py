"""Runs of consecutive voxels, each from a start to a stop that it does not include."""

import numpy as np

from airwaytree.arrays import Indices


def expand(starts: Indices, stops: Indices) -> Indices:
    """Every index in the runs."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def merge(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """The union of runs that may touch or overlap, in rising order."""
    order = np.argsort(starts, kind="stable")
    starts, stops = starts[order], np.maximum.accumulate(stops[order])
    apart = starts[1:] > stops[:-1]
    return starts[np.append(True, apart)], stops[np.append(apart, True)]


def overlaps(starts: Indices, stops: Indices, other_starts: Indices, other_stops: Indices) -> tuple[Indices, Indices]:
    """Every pair of a run and an other run that share an index. The others must be in rising order."""
    first = np.searchsorted(other_stops, starts, side="right")
    last = np.searchsorted(other_starts, stops, side="left")
    return np.repeat(np.arange(len(starts)), last - first), expand(first, last)
