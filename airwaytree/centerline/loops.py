"""Opening the loops that form where two bronchi touch.

Shortest routes meet halfway round a loop, wherever that is. Here the cut is moved to where the anatomy puts it: at a
neck, at a sharp turn, and so that side branches point downstream.
"""

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.centerline.cells import Cells
from airwaytree.centerline.graphs import components, follow
from airwaytree.centerline.skeleton import Skeleton

MIN_LOOP_RADII = 12.0  # a loop shorter than this many of its widest radius goes round a hole in one lumen
MAX_LOOPS = 150  # more is a leak, where any cut is as good as another
TURN_CELLS = 3
TURN_WEIGHT = 0.5  # a right-angle turn counts like a neck of 60% of the width
SIDE_BRANCH_WEIGHT = 0.25


def cut_loops(skeleton: Skeleton, routes: Indices, contacts: Indices) -> tuple[Indices, Indices]:
    """The routes with each loop cut in the right place, and the two cells (L, 2) on either side of each cut."""
    cells, tree = skeleton.cells, skeleton.tree
    side_branches: dict[int, list[tuple[int, Vectors]]] = {}
    directions = unit(tree.ends - tree.ends[tree.parents])
    for first, direction in zip(skeleton.firsts[1:], directions[1:], strict=True):
        side_branches.setdefault(skeleton.nodes[skeleton.parents[first]], []).append((skeleton.nodes[first], direction))

    steps = routes.tolist()
    cuts = []
    for one, other in contacts[:MAX_LOOPS].tolist():
        down, up = _ways_from_fork(steps, one, other)
        loop = down + up[::-1]
        length = np.linalg.norm(np.diff(cells.centres[loop], axis=0), axis=1).sum()
        if length < MIN_LOOP_RADII * np.median(cells.depths[loop]) or len(loop) < 2 * TURN_CELLS + 2:
            continue
        on_loop = set(loop)
        sides = np.zeros((len(loop), 3))
        for place, cell in enumerate(loop[1:-1], start=1):
            for first, direction in side_branches.get(cell, ()):
                sides[place] += direction * (first not in on_loop)
        cut = int(_cut_costs(cells, loop, sides).argmin())
        for place in range(1, len(loop) - 1):
            steps[loop[place]] = loop[place - 1 if place <= cut else place + 1]
        cuts.append(loop[cut : cut + 2])
    return np.array(steps), np.array(cuts, dtype=np.intp).reshape(-1, 2)


def find_contacts(skeleton: Skeleton, routes: Indices) -> Indices:
    """(L, 2) the deepest link of each patch where two branches' lumens meet away from any fork."""
    cells = skeleton.cells
    branch_of = np.full(len(cells), -1, dtype=np.int32)
    branch_of[skeleton.nodes] = skeleton.branches
    branch_of = branch_of[follow(np.where(branch_of >= 0, -1, routes))]
    between = np.flatnonzero(branch_of.take(cells.graph.starts) < branch_of.take(cells.graph.ends))
    one, other = cells.graph.starts[between], cells.graph.ends[between]
    patches = components(one, other, len(cells))
    at_fork = np.zeros(len(cells), dtype=bool)
    at_fork[patches[skeleton.nodes[skeleton.firsts]]] = True
    links = np.column_stack([one, other])[~at_fork[patches[one]]]
    links = links[np.argsort(-cells.depths[links].sum(axis=1), kind="stable")]
    return links[np.sort(np.unique(patches[links[:, 0]], return_index=True)[1])]


def _ways_from_fork(steps: list[int], one: int, other: int) -> tuple[list[int], list[int]]:
    """The cells from where two routes part, down to `one` and down to `other`."""
    ways = ([one], [other])
    for way in ways:
        while steps[way[-1]] >= 0:
            way.append(steps[way[-1]])
        way.reverse()
    shared = len(set(ways[0]) & set(ways[1]))
    return ways[0][shared - 1 :], ways[1][shared - 1 :]


def _cut_costs(cells: Cells, loop: list[int], sides: Vectors) -> Floats:
    """The cost of cutting after each cell of a loop that starts and ends at its fork."""
    points, places = cells.centres[loop], np.arange(len(loop))
    back = unit(points - points[(places - TURN_CELLS).clip(min=0)])
    ahead = unit(points[(places + TURN_CELLS).clip(max=len(loop) - 1)] - points)
    turns = 1 - np.einsum("ij,ij->i", back, ahead)
    turns[[0, -1]] = 0
    local = np.log(cells.depths[loop]) - TURN_WEIGHT * turns
    downstream = np.cumsum(np.einsum("ij,ij->i", sides, unit(back + ahead)))
    return (local[:-1] + local[1:]) / 2 - 2 * SIDE_BRANCH_WEIGHT * downstream[:-1]
