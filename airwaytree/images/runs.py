"""Voxels as runs: stretches of the flattened image, each from a start to a stop that it does not include.

An airway fills about a thousandth of a scan, so an image is scanned once, in chunks, and only its runs are kept.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Indices
from airwaytree.errors import NotAMaskError

CHUNK_VOXELS = 1 << 20
PAGE_VOXELS = 512  # pages that are all zero are passed over at the speed of memory
LOWEST_LABEL = -200  # air on a CT is -1000
CHUNKS_JUDGED = 4  # sixteen slices of 512 x 512
MAX_RUNS = 30_000_000  # about 700 MB; both lungs take under a million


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


def covered(indices: Indices, starts: Indices, stops: Indices) -> Flags:
    """Whether each index lies in one of the runs, which must be in rising order."""
    return np.searchsorted(starts, indices, "right") > np.searchsorted(stops, indices, "right")


def overlaps(starts: Indices, stops: Indices, other_starts: Indices, other_stops: Indices) -> tuple[Indices, Indices]:
    """Every pair of a run and an other run that share an index. The others must be in rising order."""
    first = np.searchsorted(other_stops, starts, side="right")
    last = np.searchsorted(other_starts, stops, side="left")
    return np.repeat(np.arange(len(starts)), last - first), expand(first, last)


class ValueRuns(NamedTuple):
    """Runs of one non-zero value each."""

    starts: Indices
    stops: Indices
    values: np.ndarray


def chunks_of(array: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(array), CHUNK_VOXELS):
        yield np.ascontiguousarray(array[start : start + CHUNK_VOXELS])


def scan(chunks: Iterable[np.ndarray], source: str) -> ValueRuns:
    """The runs of equal values. Fractions below one half, and NaN, count as zero."""
    found = []
    offset = count = 0
    for chunk in chunks:
        starts, stops, values = _runs_in(chunk)
        count += len(values)
        if _are_grey(values, len(chunk)) or count > MAX_RUNS:
            raise NotAMaskError(f"{source} holds grey values, like a CT, and not a mask. Segment it first.")
        found.append((starts + offset, stops + offset, values))
        offset += len(chunk)
    return ValueRuns(*map(np.concatenate, zip(*found, strict=True)))


def holds_grey_values(chunks: Iterable[np.ndarray]) -> bool:
    """Judged by the first chunks: a CT shows air in its first slices, unless it was padded with zeros."""
    return any(_are_grey(_runs_in(chunk).values, len(chunk)) for chunk in islice(chunks, CHUNKS_JUDGED))


def _are_grey(run_values: np.ndarray, voxels: int) -> bool:
    changes_everywhere = len(run_values) > voxels / 4 and len(np.unique(run_values[:10_000])) > 64
    return bool(changes_everywhere or run_values.min(initial=0) < LOWEST_LABEL)


def _runs_in(chunk: np.ndarray) -> ValueRuns:
    if len(chunk) % PAGE_VOXELS:
        chunk = np.pad(chunk, (0, -len(chunk) % PAGE_VOXELS))
    pages = chunk.reshape(-1, PAGE_VOXELS)
    used = np.flatnonzero(np.bitwise_or.reduce(pages.view(np.uint64), axis=1))
    values = pages[used].ravel()
    if values.dtype.kind == "f":
        values[~(np.abs(values) >= 0.5)] = 0
    begins = np.empty(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    begins[::PAGE_VOXELS] = True
    firsts = np.flatnonzero(begins)
    lengths = np.diff(firsts, append=len(values))
    kept = values[firsts] != 0
    firsts = firsts[kept]
    starts = used[firsts // PAGE_VOXELS] * PAGE_VOXELS + firsts % PAGE_VOXELS
    return ValueRuns(starts, starts + lengths[kept], values[firsts])
