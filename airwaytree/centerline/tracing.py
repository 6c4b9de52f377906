"""Tracing paths from the lumen's ends to the root, along its middle, and telling branches from bumps."""

from math import dist

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.centerline.cells import Cells
from airwaytree.centerline.lumen import Lumen
from airwaytree.centerline.skeleton import Skeleton

MIN_PATH_MM = 2.5  # a path starts past the true fork, so the 5 mm rule has to wait until the fork is found
MIN_REACH = 1.5  # a branch's tip is at least this many radii from the axis of the branch that it leaves
MIN_SLENDERNESS = 1.7  # and the part outside that branch is this many of its own radii long; a corner is about 1.4
WAIST = 0.85  # two paths share one lumen until it is this much shallower between them
MIN_SHARED_VOXELS = 2.0  # in a lumen of less radius, two paths cannot run side by side


def routes_and_tips(cells: Cells, root: int) -> tuple[Indices, Indices]:
    """Each cell's next step towards the root along the middle of the lumen, and the cells where the lumen ends."""
    graph = cells.graph
    routes = cells.medial_graph().shortest_paths(root)[1]
    distances = graph.shortest_paths(root)[0].astype(np.float32)
    leads_further = graph.any_link(graph.at_ends(distances) > graph.at_starts(distances))
    return routes, np.flatnonzero((routes >= 0) & ~leads_further)


def trace(cells: Cells, root: int, routes: Indices, tips: Indices) -> Skeleton:
    """Follow each tip to the tree so far, the furthest first, and keep the paths that are more than a bump."""
    nodes, parents = [root], [-1]
    node_of = {root: 0}
    steps = routes.tolist()
    balls = np.vstack([cells.centres.T, cells.depths])
    node_balls = np.empty_like(balls)
    node_balls[:, 0] = balls[:, root]
    for cell in tips[np.argsort(-_route_lengths(cells, routes)[tips], kind="stable")].tolist():
        path = []
        while cell not in node_of:
            path.append(cell)
            cell = steps[cell]
        count = len(nodes)
        hosts = _hosts(cells, balls[:, path], node_balls[:, :count], node_of[cell]) if path else None
        if hosts is None:
            continue
        own = len(path) + 1 - len(hosts)
        nodes += path[own - 1 :: -1]
        parents += [hosts[0], *range(count, len(nodes) - 1)]
        node_of.update(zip(path, [*range(len(nodes) - 1, count - 1, -1), *hosts[:-1]], strict=True))
        node_balls[:, count : len(nodes)] = balls[:, nodes[count:]]
    return Skeleton.from_links(cells, np.array(nodes), np.array(parents))


def _route_lengths(cells: Cells, routes: Indices) -> Floats:
    above = np.where(routes < 0, np.arange(len(routes)), routes)
    steps = cells.centres - cells.centres.take(above, axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    while (more := lengths.take(above)).any():
        lengths, above = lengths + more, above.take(above)
    return lengths


def _hosts(cells: Cells, path: Floats, nodes: Floats, fork: int) -> list[int] | None:
    """The nodes beside the last cells of a path that still share their lumen, and then `fork`. None for a mere bump.

    `path` (tip first) and `nodes` are columns of x, y, z and radius.
    """
    if nodes.shape[1] == 1:
        return [fork]
    tip, (*centre, radius) = path[:3, 0].tolist(), nodes[:, fork].tolist()
    span = dist(tip, centre)
    if span < max(MIN_PATH_MM, MIN_REACH * radius):
        return None
    around = nodes[:, max(fork - 2 * path.shape[1], 0) : fork + 2 * path.shape[1]]
    tip_and_middle = path[:3, [0, path.shape[1] // 2], None]  # a real tip may touch another branch
    if (((around[:3, None] - tip_and_middle) ** 2).sum(axis=0) < (MIN_REACH * around[3]) ** 2).any(axis=1).all():
        return None
    if radius < MIN_SHARED_VOXELS * cells.lumen.voxel_mm:
        return [fork]

    near = np.flatnonzero(np.abs(nodes[:3] - nodes[:3, fork, None]).max(axis=0) <= span)
    beside, inside, shared = _beside(cells.lumen, path, nodes[:, near])
    own = len(shared) - int(np.append(shared[::-1], False).argmin())
    base = min(own, int(np.count_nonzero(~inside)), len(shared) - 1)
    if dist(tip, path[:3, base].tolist()) < max(MIN_SLENDERNESS * path[3, : base + 1].max(), MIN_PATH_MM):
        return None
    return [*near[beside[own:]].tolist(), fork]


def _beside(lumen: Lumen, path: Floats, nodes: Floats) -> tuple[Indices, Flags, Flags]:
    """For each cell of a path, the nearest node, whether it is in that node's ball, and whether they share a lumen.

    In a flat lumen, routes run side by side long before the lumen divides.
    """
    distances = np.sqrt(((path[:3, :, None] - nodes[:3, None]) ** 2).sum(axis=0))
    beside = (distances - nodes[3]).argmin(axis=1)
    nodes, distances = nodes[:, beside], distances[np.arange(len(beside)), beside]
    halfway = lumen.at((path[:3] + nodes[:3]).T / 2)
    no_waist = (halfway >= 0) & (lumen.depths[halfway] >= WAIST * np.minimum(path[3], nodes[3]))
    inside = distances <= nodes[3]
    return beside, inside, inside | (no_waist & (distances <= path[3] + nodes[3]))
