"""The exact geodesic between two trees with any number of leaves (Owen and Provan, 2011)."""

from collections.abc import Hashable, Mapping
from itertools import combinations
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from airwaytree.arrays import Floats
from airwaytree.errors import InputError

Split = frozenset[Hashable]  # the leaves below an edge
Weights = dict[Split, float]  # squared edge lengths

_CAPACITY = 10**15  # minimum cuts are only reliable on whole numbers


def geodesic_distance(a: Mapping[frozenset, ArrayLike], b: Mapping[frozenset, ArrayLike]) -> float:
    """Length of the shortest path from one rooted tree to another.

    Each tree maps the leaves below an edge to that edge's vector (or length). The root edge, which has every
    leaf below it, does not count.
    """
    leaves: Split = frozenset().union(*a, *b)
    first, second = _edges(a, leaves), _edges(b, leaves)
    if len({vector.shape for vector in (*first.values(), *second.values())}) > 1:
        raise InputError("All edge vectors of both trees must have the same length.")
    only_first, only_second = _conflicting(first, second), _conflicting(second, first)
    straight = (first.keys() - only_first.keys()) | (second.keys() - only_second.keys())
    squared = sum(float(np.sum((first.get(split, 0.0) - second.get(split, 0.0)) ** 2)) for split in straight)

    pending = [(only_first, only_second)] if only_first else []
    while pending:
        dropped, added = pending.pop()
        if shortcut := _shortcut(dropped, added):
            pending += shortcut
        else:
            squared += (sqrt(sum(dropped.values())) + sqrt(sum(added.values()))) ** 2
    return sqrt(squared)


def conflict(one: Split, other: Split) -> bool:
    """Whether two edges cannot be in one tree."""
    return not (one <= other or other <= one or one.isdisjoint(other))


def _edges(tree: Mapping[frozenset, ArrayLike], leaves: Split) -> dict[Split, Floats]:
    edges = {split: np.asarray(vector, dtype=float).ravel() for split, vector in tree.items() if split != leaves}
    if not all(np.isfinite(vector).all() for vector in edges.values()):
        raise InputError("An edge vector holds NaN or infinity.")
    edges = {split: vector for split, vector in edges.items() if vector @ vector > 0}
    for one, other in combinations(edges, 2):
        if conflict(one, other):
            raise InputError(f"Edges above {set(one)} and above {set(other)} cannot be in one tree.")
    return edges


def _conflicting(edges: dict[Split, Floats], others: dict[Split, Floats]) -> Weights:
    return {split: float(v @ v) for split, v in edges.items() if any(conflict(split, other) for other in others)}


def _shortcut(dropped: Weights, added: Weights) -> list[tuple[Weights, Weights]]:
    """Two legs that are shorter than swapping all these edges at once, if there are any.

    There are when the graph of conflicts has a vertex cover of weight below one, each side's weights summing to one.
    """
    if len(dropped) < 2 or len(added) < 2:
        return []
    import networkx as nx

    graph = nx.DiGraph()
    dropped_total, added_total = sum(dropped.values()), sum(added.values())
    for split, weight in dropped.items():
        graph.add_edge("source", split, capacity=round(_CAPACITY * weight / dropped_total))
        graph.add_edges_from((split, other) for other in added if conflict(split, other))
    for split, weight in added.items():
        graph.add_edge(split, "sink", capacity=round(_CAPACITY * weight / added_total))
    cover_weight, sides = nx.minimum_cut(graph, "source", "sink")
    if cover_weight >= _CAPACITY * (1 - 1e-12):
        return []
    return [
        ({s: w for s, w in dropped.items() if s in side}, {s: w for s, w in added.items() if s in side})
        for side in sides
    ]
