"""Checks a tree's anatomy against the orientation that its header claims. This is what guards left and right."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.network import Weights
from airwaytree.labeling.pose import AXES, MIRROR, uprightness
from airwaytree.labeling.sketch import Sketch
from airwaytree.tree import Note

ORIENTATIONS = ("header", "anatomy", "situs-inversus")

# In log odds. Most headers are right, so one is overruled only by clear evidence.
_CONTRADICTION = 4.0
_NOT_AN_AIRWAY_TREE = -3.0


class Orientation(NamedTuple):
    axes: Floats | None  # turn the tree upright; None if names must be withheld
    note: Note | None  # why they must, or what users have to know about them


def orient(pose: Weights, sketch: Sketch, setting: str, header_known: bool = True) -> Orientation:
    claimed = MIRROR if setting == "situs-inversus" else np.eye(3)
    odds = uprightness(pose, sketch, AXES[:8] @ claimed)
    if odds[0] < max(odds.max(), _CONTRADICTION):  # a permuted tree never looks clearly upright, so most skip these
        odds = np.append(odds, uprightness(pose, sketch, AXES[8:] @ claimed))
    best = AXES[odds.argmax()] @ claimed
    contradicted = odds.max() - odds[0] > _CONTRADICTION and odds.max() > 0
    if contradicted and setting == "anatomy":
        message = (
            f"The orientation was taken from the anatomy, by which {_fault(best)} Left and right follow the "
            "branching pattern, so they are swapped if the person has situs inversus."
        )
        return Orientation(best, Note("orientation-from-anatomy", message))
    if contradicted:
        return Orientation(None, Note("orientation-contradicted", _contradiction(best, setting)))
    if not header_known and odds[0] - odds[1:].max() < _CONTRADICTION:
        message = (
            "No names were given: the file's header has no orientation, and the tree is too shallow to tell left from "
            "right and front from back. Save the mask with the scan's header."
        )
        return Orientation(None, Note("orientation-unknown", message))
    if odds[0] < _NOT_AN_AIRWAY_TREE:
        message = (
            "No names were given: this does not look like a human airway tree that starts at the trachea or a main "
            "bronchus. Check the segmentation, its voxel spacing and the root."
        )
        return Orientation(None, Note("not-an-airway-tree", message))
    if setting == "situs-inversus":
        message = (
            "Situs inversus was declared. Names follow the branching pattern: RB1 to RB10 are in the three-lobed lung "
            "on the person's LEFT, and LB1 to LB10 in the two-lobed lung on the person's RIGHT."
        )
        return Orientation(claimed, Note("situs-inversus", message))
    return Orientation(claimed, None)


def _contradiction(axes: Floats, setting: str) -> str:
    if setting == "situs-inversus":
        return "No names were given: the anatomy is not that of situs inversus. Set the orientation to 'header'."
    mirrored = ", or to 'situs-inversus' if the person has it" if np.array_equal(axes, MIRROR) else ""
    return (
        f"No names were given: judging by the anatomy, {_fault(axes)} Correct the header, or set the orientation to "
        f"'anatomy'{mirrored}."
    )


def _fault(axes: Floats) -> str:
    if not axes.diagonal().all():
        return (
            "the image's axes are permuted against its header. Its voxel spacing is then in doubt too, and with it "
            "every length and angle."
        )
    flips = ("mirrored left to right", "flipped front to back", "upside down")
    return f"the image is {' and '.join(np.array(flips)[axes.diagonal() < 0])}."
