"""Other programs' centerlines as trees: VMTK's and Slicer's polylines, SWC files, and our own exported .vtp."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, listed
from airwaytree.errors import InputError
from airwaytree.tree import polydata as models
from airwaytree.tree.parsing import MAX_BRANCHES, MAX_MM, SAME_POINT_MM
from airwaytree.tree.tree import Note

RADIUS_ARRAYS = ("radius_mm", "MaximumInscribedSphereRadius", "Radius", "radius")  # ours, VMTK's, Slicer's
MAX_POINTS = 2_000_000
MAX_PATHS = 2000  # each is compared with all before it; a deep mask has 300 tips
MERGE_MM = 0.5  # VMTK's paths run through a shared bronchus within a voxel of each other
SHARED_END_MM = 2.0  # and start this near to each other


def is_centerline(path: Path) -> bool:
    """Whether a file holds lines and no surface. This needs no VTK."""
    suffix = path.suffix.lower()
    if suffix not in (".vtp", ".vtk") or not (path.is_file() and os.access(path, os.R_OK)):
        return suffix == ".swc"
    with path.open("rb") as file:
        content = file.read(models.MAX_BYTES)
    has_faces = re.search(rb'NumberOf(Polys|Strips)="[1-9]|\n(POLYGONS|TRIANGLE_STRIPS) [1-9]', content)
    return not has_faces and bool(re.search(rb'NumberOfLines="[1-9]|\nLINES [1-9]', content))


def centerline_document(path: Path) -> dict[str, Any]:
    """What a tree file of these centerlines would hold."""
    if path.suffix.lower() == ".swc":
        space, (points, radii, links) = None, _read_swc(path)
    else:
        polydata, space = models.read_polydata(path)
        if polydata.GetFieldData().HasArray(models.OWN_FIELD):
            return models.own_document(polydata, path.name) | {"space": space}
        points, radii, links = _read_lines(polydata, path.name)
    notes = models.space_notes(space, points, path.name)
    branches, graph_notes = _branches(points, radii, links, path.name)
    return {"space": space or "LPS", "branches": branches, "notes": [n._asdict() for n in (*notes, *graph_notes)]}


def _read_swc(path: Path) -> tuple[Vectors, Floats, Indices]:
    """A line a point: its id, a type, x, y, z, its radius and its parent's id."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.partition("#")[0].replace(",", " ").split()[:7] for line in file.readlines(models.MAX_BYTES)]
        table = np.array([line for line in lines if line], dtype=float)
        row_of = {key: row for row, key in enumerate(table[:, 0].tolist())}
        links = [(row_of[key], row) for row, key in enumerate(table[:, 6].tolist()) if key in row_of or key > 0]
        if len(row_of) < len(table):
            raise ValueError("an id is repeated")
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"{path.name} cannot be read as SWC. Each line needs its own id, a type, x, y, z, a radius, and the id of "
            "another line or -1."
        ) from error
    _check_points(table[:, 2:5], path.name)
    return table[:, 2:5], table[:, 5], np.reshape(links, (-1, 2)).astype(np.intp)


def _read_lines(polydata: Any, source: str) -> tuple[Vectors, Floats, Indices]:
    """The points, their radii, and the pairs of points that are linked."""
    points, lines = models.points_of(polydata), models.lines_of(polydata, source)
    _check_points(points, source)
    found = (models.values_of(polydata.GetPointData(), name) for name in RADIUS_ARRAYS)
    radii = next((values for values in found if np.shape(values) == (len(points),)), None)
    radii = np.full(len(points), np.nan) if radii is None else radii.astype(float)
    if np.shape(owners := models.values_of(polydata.GetCellData(), "CenterlineIds")) == (len(lines),):
        # VMTK has cut each path into tracts.
        lines = [np.concatenate([lines[n] for n in np.flatnonzero(owners == owner)]) for owner in np.unique(owners)]
    lines = [line for line in lines if len(line) > 1]
    if not lines:
        raise InputError(f"{source} holds no lines. Save the centerline model again.")
    ends = points[[[line[0], line[-1]] for line in lines]]
    for start in ends[0] if len(lines) > 1 else ():
        distances = np.linalg.norm(ends - start, axis=2)
        if (distances.min(axis=1) <= SHARED_END_MM).all():
            paths = [line[:: -1 if last else 1] for line, last in zip(lines, distances.argmin(axis=1), strict=True)]
            return _merged_paths([np.column_stack([points[path], radii[path]]) for path in paths], source)
    # A network: lines meet where they have the same point.
    _, firsts, nodes = np.unique(np.rint(points / SAME_POINT_MM), axis=0, return_index=True, return_inverse=True)
    links = np.concatenate([np.column_stack([line[:-1], line[1:]]) for line in lines])
    return points, radii, firsts[nodes.ravel()][links]


def _merged_paths(paths: list[Floats], source: str) -> tuple[Vectors, Floats, Indices]:
    """VMTK gives a whole path from the inlet to each tip. Each is kept from where it last leaves those before it."""
    from scipy.spatial import KDTree

    arcs = [np.append(0, np.cumsum(np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1))) for path in paths]
    if len(paths) > MAX_PATHS or sum(arc[-1] for arc in arcs) > MAX_POINTS * MERGE_MM / 2:
        raise InputError(f"{source} has more paths than the limit: {MAX_PATHS}, and 500 m in all. Merge them in VMTK.")
    kept, links = np.empty((0, 4)), list[tuple[int, int]]()
    for path, arc in sorted(zip(paths, arcs, strict=True), key=lambda pair: -pair[1][-1]):
        steps = np.linspace(0, arc[-1], int(2 * arc[-1] / MERGE_MM) + 2)
        path = np.column_stack([np.interp(steps, arc, column) for column in path.T])
        chain = []
        if len(kept):
            distances, nearest = KDTree(kept[:, :3]).query(path[:, :3])
            last_shared = np.flatnonzero(distances <= max(MERGE_MM, distances[0]))[-1]
            chain, path = [nearest[last_shared]], path[last_shared + 1 :]
        chain += range(len(kept), len(kept) + len(path))
        links += pairwise(chain)
        kept = np.vstack([kept, path])
    return kept[:, :3], kept[:, 3], np.array(links)


def _check_points(points: Vectors, source: str) -> None:
    if len(points) > MAX_POINTS or not (np.abs(points) <= MAX_MM).all():
        raise InputError(f"{source} must have at most {MAX_POINTS:,} points, each within {MAX_MM:g} mm of the origin.")


def _branches(points: Vectors, radii: Floats, links: Indices, source: str) -> tuple[list[dict[str, Any]], list[Note]]:
    """The largest piece of a graph of points, as branches from the trachea down."""
    import scipy.sparse as sparse

    links = np.unique(np.sort(links[links[:, 0] != links[:, 1]], axis=1), axis=0)
    if not len(links):
        raise InputError(f"{source} links no two points, so it holds no centerline. Save it again.")
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T.astype(np.int32))), shape=(len(points),) * 2)
    _, pieces = sparse.csgraph.connected_components(graph, directed=False)
    link_pieces = pieces[links[:, 0]]
    in_largest = link_pieces == np.bincount(link_pieces).argmax()
    radii = np.where(radii > 0, radii, np.nan)

    chains, _ = _chains(graph, links[in_largest][0, 0], source)
    degrees = np.bincount(links.ravel())
    ends = [chain[::side] for chain in chains for side in (1, -1) if degrees[chain[::side][0]] == 1] or chains
    # The trachea is the widest free end. Where no radii tell, it is the highest.
    widths = [np.nan_to_num(np.median(radii[chain])) for chain in ends]
    root = max(zip(widths, ends, strict=True), key=lambda end: (end[0], points[end[1][0], 2]))[1][0]
    chains, parents = _chains(graph, root, source)

    loops = in_largest.sum() - sum(len(chain) - 1 for chain in chains)
    left_out = f"Lines not joined to the tree were left out: {1 - in_largest.mean():.1%} of the points."
    notes = [Note("loops-cut", f"Loops cut where branches touch: {loops}.")] * bool(loops)
    notes += [Note("much-left-out", left_out)] * (not in_largest.all())
    branches = [
        {"id": number, "parent": parent, "points": points[chain].tolist(), "radii": listed(radii[chain])}
        for number, (chain, parent) in enumerate(zip(chains, parents, strict=True))
    ]
    return branches, notes


def _chains(graph: Any, root: int, source: str) -> tuple[list[list[int]], list[int | None]]:
    """The runs of points between forks as seen from the root, and each one's parent."""
    from scipy.sparse.csgraph import breadth_first_order

    order, before = breadth_first_order(graph, root, directed=False)
    forks = np.bincount(before[order[1:]], minlength=len(before)) > 1
    chains: list[list[int]] = [[root]]
    parents: list[int | None] = [None]
    chain_of = {root: 0}
    for point, previous in zip(order[1:].tolist(), before[order[1:]].tolist(), strict=True):
        chain_of[point] = len(chains) if forks[previous] else chain_of[previous]
        if forks[previous]:
            chains.append([previous])
            parents.append(chain_of[previous])
        chains[chain_of[point]].append(point)
    if len(chains) > MAX_BRANCHES:
        raise InputError(f"{source} has {len(chains):,} branches, and the limit is {MAX_BRANCHES:,}.")
    return chains, parents
