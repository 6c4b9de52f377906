"""The tree's topology: paths of cells from the tips to the root, along the middle of the lumen."""

from dataclasses import dataclass
from functools import cached_property
from math import dist

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import depth_first_order, dijkstra

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.centerline.cells import Cells
from airwaytree.tree import Tree

MIN_PATH_MM = 2.5  # a path starts past the true fork, so the 5 mm rule has to wait until the fork is found
MIN_REACH = 1.5  # a branch's tip is at least this many radii from the axis of the branch that it leaves
MIN_SLENDERNESS = 2.2  # and the part outside that branch is this many of its own radii long; a corner is about 1.4
END_BALL = 1.5  # a tube's corners lie within this many radii of the last point of its axis


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Nodes in depth-first order from the root, so that each branch's nodes are consecutive."""

    cells: Cells
    nodes: Indices  # the cell of each
    parents: Indices  # -1 for the root

    @classmethod
    def from_links(cls, cells: Cells, nodes: Indices, parents: Indices, root: int = 0) -> "Skeleton":
        """The nodes that `parents` connects to `root`, which need not be the old root."""
        below = np.flatnonzero(parents >= 0)
        links = csr_matrix((np.ones(len(below)), (below, parents[below])), shape=(len(nodes), len(nodes)))
        order, before = depth_first_order(links, root, directed=False)
        place = np.zeros(len(nodes), dtype=np.intp)
        place[order] = np.arange(len(order))
        return cls(cells, nodes[order], np.append(-1, place[before[order[1:]]]))

    def without(self, dropped: Flags) -> "Skeleton":
        """Less these nodes and all below them."""
        return Skeleton.from_links(self.cells, self.nodes, np.where(dropped, -1, self.parents))

    @cached_property
    def branches(self) -> Indices:
        """The branch of each node. A fork belongs to the branch above it."""
        forks = np.bincount(self.parents[1:], minlength=len(self.nodes)) > 1
        return np.cumsum(np.append(False, forks[self.parents[1:]]))

    @cached_property
    def firsts(self) -> Indices:
        """The first node of each branch."""
        return np.flatnonzero(np.diff(self.branches, prepend=-1))

    @cached_property
    def lasts(self) -> Indices:
        return np.append(self.firsts[1:], len(self.nodes)) - 1

    @cached_property
    def radii(self) -> Floats:
        return self.cells.depths[self.nodes].astype(float)

    @cached_property
    def tree(self) -> Tree:
        """The branches as they are, a point a node. They start one node after their parents' ends."""
        cuts = self.firsts[1:]
        parents = np.append(-1, self.branches[self.parents[cuts]])
        return Tree.from_arrays(
            parents, np.append(self.firsts, len(self.nodes)), self.cells.centres[self.nodes], self.radii
        )


def routes_and_tips(cells: Cells, root: int) -> tuple[Indices, Indices]:
    """Each cell's next step towards the root along the middle of the lumen, and the cells where the lumen ends."""
    routes = dijkstra(cells.medial_graph, indices=root, return_predecessors=True)[1]
    distances = dijkstra(cells.graph, indices=root).astype(np.float32)
    furthest_neighbour = np.maximum.reduceat(np.append(distances.take(cells.graph.indices), 0), cells.graph.indptr[:-1])
    return routes, np.flatnonzero((distances >= furthest_neighbour) & (routes >= 0))


def trace(cells: Cells, root: int, routes: Indices, tips: Indices) -> Skeleton:
    """Follow each tip to the tree so far, the furthest first, and keep the paths that are more than a bump."""
    nodes, parents = [root], [-1]
    node_of = {root: 0}
    steps = routes.tolist()
    balls = np.column_stack([cells.centres, cells.depths])
    node_balls = np.empty_like(balls)
    node_balls[0] = balls[root]
    for tip in tips[np.argsort(-_route_lengths(cells, routes)[tips], kind="stable")].tolist():
        path = []
        while tip not in node_of:
            path.append(tip)
            tip = steps[tip]
        if not path:
            continue
        fork, count, path_balls = node_of[tip], len(nodes), balls[path]
        if count > 1 and not _is_branch(path_balls, node_balls[:count], fork):
            continue
        nodes += path[::-1]
        parents += [fork, *range(count, len(nodes) - 1)]
        node_of.update(zip(path[::-1], range(count, len(nodes)), strict=True))
        node_balls[count : len(nodes)] = path_balls[::-1]
    return Skeleton.from_links(cells, np.array(nodes), np.array(parents))


def without_end_caps(skeleton: Skeleton) -> Skeleton:
    """Stop each leaf at the centre of its last inscribed ball. Beyond that, its path heads for some corner."""
    tree, branches = skeleton.tree, skeleton.branches
    holds_tip = np.linalg.norm(tree.points - tree.ends[branches], axis=1) <= END_BALL * skeleton.radii
    centres = np.lexsort((-skeleton.radii * holds_tip, branches))[skeleton.firsts]
    centres[0] = max(centres[0], 1)
    return skeleton.without((np.arange(len(branches)) > centres[branches]) & (tree.child_counts == 0)[branches])


def _route_lengths(cells: Cells, routes: Indices) -> Floats:
    above = np.where(routes < 0, np.arange(len(routes)), routes)
    steps = cells.centres - cells.centres.take(above, axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    while (more := lengths.take(above)).any():
        lengths, above = lengths + more, above.take(above)
    return lengths


def _is_branch(path: Floats, nodes: Floats, fork: int) -> bool:
    """Whether a path (tip first) leaves the branch at `fork`. Both are rows of x, y, z and radius."""
    tip, (*centre, radius) = path[0, :3].tolist(), nodes[fork].tolist()
    if dist(tip, centre) < max(MIN_PATH_MM, MIN_REACH * radius):
        return False
    host = nodes[max(fork - len(path), 0) : fork + len(path) + 1]
    apart = path[:, None, :3] - host[:, :3]
    reach = (np.sqrt(np.einsum("ijk,ijk->ij", apart, apart)) / host[:, 3]).min(axis=1)
    free = int(np.count_nonzero(reach > 1))
    if reach.max() < MIN_REACH:
        return False
    length = dist(tip, path[min(free, len(path) - 1), :3].tolist())
    return length >= MIN_SLENDERNESS * path[:free, 3].max()
