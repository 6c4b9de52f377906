"""Geodesics between many trees of up to four leaves at once.

Such a tree has at most two inner edges, so its geodesic has a closed form. A batch of trees is an array
(trees, splits, vector length), with zeros for the splits that a tree does not have.
"""

from functools import cache
from itertools import combinations, product

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.treespace.geodesic import conflict

MAX_LEAVES = 4


@cache
def splits(leaves: int) -> tuple[frozenset, ...]:
    """The possible edges of a tree on leaves 0, 1, ...: each leaf's own, then the inner ones."""
    if not 2 <= leaves <= MAX_LEAVES:
        raise ValueError(f"The batched geodesic takes 2 to {MAX_LEAVES} leaves, not {leaves}.")
    return tuple(frozenset(below) for size in range(1, leaves) for below in combinations(range(leaves), size))


def pairwise_distances(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) geodesic distances between two batches of trees."""
    flat_a, flat_b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    squared = (flat_a**2).sum(axis=1)[:, None] + (flat_b**2).sum(axis=1) - 2 * flat_a @ flat_b.T
    leaves = (a.shape[1] + 1).bit_length()
    if leaves > 2:
        squared += 2 * _detour(a, b, leaves)
    return np.sqrt(squared.clip(min=0))


def _detour(a: Floats, b: Floats, leaves: int) -> Floats:
    """Half of what bending around conflicting edges adds to the squared straight-line distance."""
    (splits_a, lengths_a), (splits_b, lengths_b) = _inner_edges(a, leaves), _inner_edges(b, leaves)
    clash = _conflicts(leaves)[splits_a[:, None, :, None], splits_b[None, :, None, :]]  # (2, 2, A, B)
    clash &= (lengths_a > 0)[:, None, :, None] & (lengths_b > 0)[None, :, None, :]
    dropped = lengths_a[:, :, None] * clash.any(axis=1)
    added = lengths_b[:, None, :] * clash.any(axis=0)
    detour = np.hypot(*dropped) * np.hypot(*added)  # swap all conflicting edges at once
    for i, j in product((0, 1), repeat=2):  # or first swap edge i for edge j, and then the other two
        possible = ~clash[1 - i, j] & (dropped[i] * added[1 - j] <= dropped[1 - i] * added[j])
        in_turn = dropped[i] * added[j] + dropped[1 - i] * added[1 - j]
        detour = np.where(possible, np.minimum(detour, in_turn), detour)
    return detour


def _inner_edges(trees: Floats, leaves: int) -> tuple[Indices, Floats]:
    """(2, trees) which splits the two inner edges are, and their lengths; zero where a tree has fewer."""
    lengths = np.linalg.norm(trees[:, leaves:], axis=2).T
    longest = np.argsort(-lengths, axis=0)[:2]
    return longest + leaves, np.take_along_axis(lengths, longest, axis=0)


@cache
def _conflicts(leaves: int) -> Flags:
    return np.array([[conflict(one, other) for other in splits(leaves)] for one in splits(leaves)])
