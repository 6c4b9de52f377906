"""The stages of extraction, in order."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from airwaytree.arrays import Flags, Indices, Vectors
from airwaytree.centerline.bridges import bridge_pieces
from airwaytree.centerline.cells import Cells, cells_of
from airwaytree.centerline.curves import fit_curves, in_mask, into_lumen
from airwaytree.centerline.loops import cut_loops
from airwaytree.centerline.lumen import Lumen, lumen_of
from airwaytree.centerline.mask import Mask
from airwaytree.centerline.reading import read_mask
from airwaytree.centerline.root import find_root
from airwaytree.centerline.sections import with_sections
from airwaytree.centerline.skeleton import Skeleton, routes_and_tips, trace, without_end_caps
from airwaytree.errors import InputError
from airwaytree.tree import Tree

MAX_LUMEN_VOXELS = 30_000_000
MAX_ROOT_DISTANCE_MM = 20.0

Point = tuple[float, float, float] | Vectors


@dataclass(frozen=True, eq=False)
class Extraction:
    tree: Tree
    mask: Mask
    voxel_branches: Indices  # the branch of each of the mask's voxels, -1 if it was left out


def extract_tree(image_or_path: sitk.Image | str | Path, labels: str | None = None, root: Point | None = None) -> Tree:
    """The centerline tree of an airway mask. See `read_mask` for `labels`, and `extract` for `root`."""
    return extract(read_mask(image_or_path, labels), root).tree


def extract(mask: Mask, root: Point | None = None) -> Extraction:
    """`root` is an RAS point in the trachea, for the rare mask in which it is not found."""
    if len(mask) > MAX_LUMEN_VOXELS:
        raise InputError(
            f"{mask.source} marks {len(mask):,} voxels, and the limit for an airway is {MAX_LUMEN_VOXELS:,}. "
            "Check that the airway is the foreground, and choose its label with --labels."
        )
    lumen = lumen_of(mask)
    cells, pieces = bridge_pieces(cells_of(lumen), lumen)
    start = _root_cell(cells, pieces, None if root is None else _in_frame(root, lumen, cells, mask.source))
    skeleton, cuts = _skeleton(cells, start)
    if len(skeleton.nodes) < 2:
        raise InputError(f"{mask.source} holds only specks, too small for a centerline. Segment the airways first.")
    tree, cell_branches, pruned = fit_curves(skeleton, lumen)

    gaps = _gaps(skeleton, pieces)
    over_gap = _over_gaps(tree, gaps, lumen)
    points, stranded = into_lumen(tree.points, lumen)
    tree = replace(tree, points=np.where(over_gap[:, None], tree.points, points), bridged=over_gap | stranded)
    voxel_branches = cell_branches[cells.of_voxel]
    tree = with_sections(tree, lumen, voxel_branches)
    tree = replace(tree, points=tree.points @ lumen.to_ras[:3, :3].T + lumen.to_ras[:3, 3], notes=mask.notes)
    return Extraction(tree, mask, voxel_branches[lumen.of_mask])


def _in_frame(root: Point, lumen: Lumen, cells: Cells, source: str) -> Vectors:
    point = np.linalg.solve(lumen.to_ras, [*root, 1])[:3]
    distance = np.linalg.norm(cells.centres - point, axis=1).min()
    if not distance <= MAX_ROOT_DISTANCE_MM:
        raise InputError(
            f"The root point is {distance:.0f} mm from the airway in {source}. Give a point in the trachea, in RAS mm."
        )
    return point


def _root_cell(cells: Cells, pieces: Indices, near: Vectors | None) -> int:
    piece = 0 if near is None else pieces[np.linalg.norm(cells.centres - near, axis=1).argmin()]
    deepest = int((cells.depths * (pieces == piece)).argmax())
    return find_root(trace(cells, deepest, *routes_and_tips(cells, deepest)), near)


def _skeleton(cells: Cells, root: int) -> tuple[Skeleton, Indices]:
    routes, tips = routes_and_tips(cells, root)
    skeleton = trace(cells, root, routes, tips)
    routes, cuts = cut_loops(skeleton, routes)
    if len(cuts):
        skeleton = trace(cells, root, routes, np.append(tips, cuts))
    tree = skeleton.tree
    if skeleton.lasts[0] == 0 and len(tree) > 1:
        trunk = max(tree.children[0], key=tree.sum_over_subtrees(tree.lengths).__getitem__)
        skeleton = skeleton.without(~tree.subtree(trunk)[skeleton.branches])
    return without_end_caps(skeleton), cuts


def _gaps(skeleton: Skeleton, pieces: Indices) -> Vectors:
    """(G, 2, 3) the two ends of each bridge that the skeleton crosses."""
    links = np.column_stack([skeleton.nodes[skeleton.parents[1:]], skeleton.nodes[1:]])
    return skeleton.cells.centres[links[pieces[links[:, 0]] != pieces[links[:, 1]]]]


def _over_gaps(tree: Tree, gaps: Vectors, lumen: Lumen) -> Flags:
    over = np.zeros(len(tree.points), dtype=bool)
    outside = ~in_mask(tree.points, lumen)
    for one, other in gaps:
        distances = np.linalg.norm(tree.points - (one + other) / 2, axis=1)
        over |= (outside & (distances <= np.linalg.norm(one - other))) | (distances == distances.min())
    return over
