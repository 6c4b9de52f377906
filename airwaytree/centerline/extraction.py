"""The stages of extraction, in order."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Indices, Vectors
from airwaytree.centerline.bridges import bridge_pieces
from airwaytree.centerline.cells import Cells, cells_of
from airwaytree.centerline.curves import fit_curves
from airwaytree.centerline.leaks import find_leaks
from airwaytree.centerline.loops import cut_loops, find_contacts, ways_across
from airwaytree.centerline.lumen import lumen_of
from airwaytree.centerline.placing import branches_of_cells, placed_in_lumen
from airwaytree.centerline.reporting import leak_notes, left_out_notes, narrowing_notes, repair_notes, stub_notes
from airwaytree.centerline.root import Root, find_root
from airwaytree.centerline.sections import with_sections
from airwaytree.centerline.skeleton import Skeleton, without_end_caps
from airwaytree.centerline.tracing import routes_and_tips, trace
from airwaytree.centerline.trunk import with_plain_trunk
from airwaytree.errors import InputError
from airwaytree.images.mask import Mask
from airwaytree.images.reading import read_mask
from airwaytree.tree import Tree

if TYPE_CHECKING:
    import SimpleITK as sitk

MAX_LUMEN_VOXELS = 30_000_000
MAX_ROOT_DISTANCE_MM = 20.0

Point = tuple[float, float, float] | Vectors


@dataclass(frozen=True, eq=False)
class Extraction:
    tree: Tree
    mask: Mask
    voxel_branches: Indices  # the branch of each of the mask's voxels, -1 if it was left out
    pruned: tuple[Vectors, ...] = ()  # the RAS points of each spur that was pruned
    cut: tuple[Vectors, ...] = ()  # and of the part of each loop that was cut out


def extract_tree(
    image_or_path: "sitk.Image | str | Path", labels: str | None = None, root: Point | None = None
) -> Tree:
    """The centerline tree of an airway mask. See `read_mask` for `labels`, and `extract` for `root`."""
    return extract(read_mask(image_or_path, labels), root).tree


def extract(mask: Mask, root: Point | None = None) -> Extraction:
    """`root` is an RAS point in the trachea, or where a cropped mask is cut, for when it is not found."""
    if len(mask) > MAX_LUMEN_VOXELS:
        raise InputError(
            f"{mask.source} marks {len(mask):,} voxels, and the limit for an airway is {MAX_LUMEN_VOXELS:,}. "
            "Check that the airway is the foreground, and choose its label with --labels."
        )
    lumen = lumen_of(mask)
    cells, pieces = bridge_pieces(cells_of(lumen))
    start = _root(cells, pieces, None if root is None else _in_frame(root, cells, mask.source))
    skeleton, contacts, cut = _skeleton(cells, start)
    if len(skeleton.nodes) < 2:
        raise InputError(f"{mask.source} holds only specks, too small for a centerline. Segment the airways first.")
    tree, pruned = fit_curves(skeleton, lumen)

    gaps = _gaps(skeleton, pieces)
    tree = placed_in_lumen(tree, gaps, lumen)
    cell_branches = branches_of_cells(tree, cells)
    volumes = np.bincount(cell_branches + 1, cells.counts, len(tree) + 1)[1:] * lumen.voxel_mm**3
    tree = replace(tree, leaked=find_leaks(tree, volumes, cells.centres[contacts[:, 0]]))
    voxel_branches = cell_branches.astype(np.int32)[cells.of_voxel]
    tree = placed_in_lumen(with_sections(tree, lumen, voxel_branches), gaps, lumen)
    notes = (
        *mask.notes,
        *leak_notes(tree, volumes),
        *stub_notes(tree),
        *narrowing_notes(tree),
        *left_out_notes(cells, pieces, cell_branches < 0),
        *repair_notes(cells, len(gaps), len(cut), len(pruned)),
    )
    tree = replace(tree, points=lumen.in_ras(tree.points), notes=notes)
    return Extraction(
        tree, mask, voxel_branches[lumen.of_mask], tuple(map(lumen.in_ras, pruned)), tuple(map(lumen.in_ras, cut))
    )


def _in_frame(root: Point, cells: Cells, source: str) -> Vectors:
    point = np.linalg.solve(cells.lumen.to_ras, [*root, 1])[:3]
    distance = np.linalg.norm(cells.centres - point, axis=1).min()
    if not distance <= MAX_ROOT_DISTANCE_MM:
        raise InputError(
            f"The root point is {distance:.0f} mm from the airway in {source}. Give a point in the trachea, in RAS mm."
        )
    return point


def _root(cells: Cells, pieces: Indices, near: Vectors | None) -> Root:
    piece = 0 if near is None else pieces[np.linalg.norm(cells.centres - near, axis=1).argmin()]
    deepest = int((cells.depths * (pieces == piece)).argmax())
    return find_root(trace(cells, deepest, *routes_and_tips(cells, deepest)), near)


def _skeleton(cells: Cells, root: Root) -> tuple[Skeleton, Indices, list[Vectors]]:
    """The skeleton, the pairs of cells where its branches touch, and what was cut out of each loop."""
    routes, tips = routes_and_tips(cells, root.cell)
    skeleton = trace(cells, root.cell, routes, tips)
    contacts = cuts = find_contacts(skeleton, routes)
    if len(contacts):
        routes, tips, cuts = cut_loops(skeleton, routes, tips, contacts)
        skeleton = trace(cells, root.cell, routes, tips)
    skeleton = without_end_caps(with_plain_trunk(skeleton, root.tops_trunk))
    return skeleton, contacts, ways_across(skeleton, routes, cuts)


def _gaps(skeleton: Skeleton, pieces: Indices) -> Vectors:
    """(G, 2, 3) the two ends of each bridge that the skeleton crosses."""
    links = np.column_stack([skeleton.nodes[skeleton.parents[1:]], skeleton.nodes[1:]])
    return skeleton.cells.centres[links[pieces[links[:, 0]] != pieces[links[:, 1]]]]
