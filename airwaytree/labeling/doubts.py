"""Reasons to withhold a tree's names or to warn of them, other than its orientation."""

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.networks.pose import Placement
from airwaytree.labeling.nomenclature import lineage
from airwaytree.labeling.territories import NUMBER, WITHIN
from airwaytree.tree import Note, Tree

PLAUSIBLE_SIZES = (0.65, 1.3)  # times the atlas's size; its own trees' standard deviation is 0.085
_THINNEST_ROOT = 0.7  # of the widest branch


def unfit(tree: Tree, core: Tree) -> Note | None:
    """Why this tree cannot be named at all, if it cannot."""
    if tree.lengths[tree.leaked].sum() > 0.5 * tree.lengths.sum():
        message = (
            "most of the mask has leaked out of the airway, or its root is not in the trachea. Correct that first."
        )
        return Note("mostly-leaked", f"No names were given: {message}")
    if len(core) == 1:
        return Note("no-fork", "No names were given: the tree has no fork to go by.")
    return None


def thin_root(core: Tree, names: list[str | None]) -> Note | None:
    """Where a mask has no trachea, a small bronchus may be taken for it. Only its calibre gives that away."""
    entry = np.array(names) == "Trachea"
    entry[0] = True
    widest = core.mean_radii.max()  # NaN, and so no verdict, if unknown
    if np.median(core.radii[entry[core.point_branches]]) < _THINNEST_ROOT * widest:  # spares a stenosis
        message = (
            "No names were given: the tree starts in a thin branch, so probably not in the trachea. If the mask is "
            "cropped, give the root. If it is the trachea, pin that name to it."
        )
        return Note("thin-root", message)
    return None


def size_notes(placement: Placement) -> list[Note]:
    if PLAUSIBLE_SIZES[0] <= placement.relative_size <= PLAUSIBLE_SIZES[1]:
        return []
    message = (
        f"The tree is {placement.relative_size:.2g} times the size of the atlas's, which is implausible for an adult. "
        "Names do not depend on size, but lengths and diameters do: check the voxel spacing."
    )
    return [Note("implausible-size", message)]


def wrong_side_notes(pins: dict[int, str], probabilities: Floats) -> list[Note]:
    return [
        Note(
            "pin-in-other-lung",
            f"The pinned name {code} is on a branch of the {side} lung. Check it, or the orientation.",
        )
        for branch, code in pins.items()
        for pinned, found, side in (("LMB", "RMB", "right"), ("RMB", "LMB", "left"))
        if pinned in lineage(code) and probabilities[branch] @ WITHIN[:, NUMBER[found]] > 0.5
    ]
