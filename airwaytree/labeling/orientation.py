"""Checks a tree's anatomy against the orientation that its header claims. This is what guards left and right."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.networks.pose import AXES, MIRROR, Placement, place, uprightness
from airwaytree.labeling.networks.transformer import Weights
from airwaytree.labeling.sketch import Sketch
from airwaytree.tree import Note

ORIENTATIONS = ("header", "anatomy", "situs-inversus")

# In log odds. Most headers are right, so one is overruled only by clear evidence.
_CLEAR = 4.0
_NOT_AN_AIRWAY_TREE = -3.0
_BENEFIT_OF_THE_DOUBT = 2.5
_DEEP = 60  # branches; with so many in both lungs, half the evidence is enough
_LUNG_MM = 20  # from the midline of atlas space

UNRECOGNISED = Note(
    "not-an-airway-tree",
    "No names were given: this does not look like a human airway tree from the trachea down. Check that the mask is of "
    "the airways and is not cropped, that the root is in the trachea, and its voxel spacing and orientation.",
)
_UNKNOWN = Note(
    "orientation-unknown",
    "No names were given: the file's header has no orientation, and the tree is too small to tell left from right and "
    "front from back. Save the mask with the scan's header.",
)
_UNVERIFIED = Note(
    "sides-unverified",
    "Left and right rest on the file's header alone: too little of both lungs is there to confirm them.",
)
_SITUS_INVERSUS = Note(
    "situs-inversus",
    "Situs inversus was declared. Names follow the branching pattern: RB1 to RB10 are in the three-lobed lung on the "
    "person's LEFT, and LB1 to LB10 in the two-lobed lung on the person's RIGHT.",
)


class Orientation(NamedTuple):
    axes: Floats  # turn the tree upright
    placement: Placement
    trust: float  # the probability that it is then an upright airway tree, which no name can be surer than
    notes: tuple[Note, ...]


def orient(pose: Weights, sketch: Sketch, setting: str, header_known: bool) -> Orientation | Note:
    """How to take the tree, or the reason to withhold its names."""
    claimed = MIRROR if setting == "situs-inversus" else np.eye(3)
    odds = uprightness(pose, sketch, AXES[:8] @ claimed)
    if odds[0] < max(odds.max(), _CLEAR):  # a permuted tree never looks clearly upright, so most skip these
        odds = np.append(odds, uprightness(pose, sketch, AXES[8:] @ claimed))
    best = int(odds.argmax())
    placement, both_lungs = _placed(pose, sketch, AXES[best] @ claimed)
    chosen = best if odds[best] - odds[0] > (_CLEAR / 2 if both_lungs and len(sketch) > _DEEP else _CLEAR) else 0
    axes = AXES[chosen] @ claimed
    if chosen != best:
        placement, both_lungs = _placed(pose, sketch, axes)

    # One lung can look like the other's mirror image, so only a whole tree can put a header right.
    if odds[chosen] < _NOT_AN_AIRWAY_TREE or (chosen and not (both_lungs and odds[chosen] > 0)):
        return UNRECOGNISED
    if chosen and setting != "anatomy":
        return Note("orientation-contradicted", _contradiction(axes, setting))
    lead = odds[chosen] - np.delete(odds, chosen).max()  # over the likeliest other orientation
    if not header_known and not (both_lungs and lead > _CLEAR):
        return _UNKNOWN
    notes = [_SITUS_INVERSUS] if setting == "situs-inversus" else []
    if chosen:
        message = (
            f"The orientation was taken from the anatomy, by which {_fault(axes)} Left and right follow the "
            "branching pattern, so they are swapped if the person has situs inversus."
        )
        notes.append(Note("orientation-from-anatomy", message))
    elif not both_lungs or odds[0] - odds[4] < _CLEAR:  # AXES[4] is the mirror
        notes.append(_UNVERIFIED)
    trust = _probability(odds[chosen] + _BENEFIT_OF_THE_DOUBT) * _probability(lead + _CLEAR)
    return Orientation(axes, placement, trust, tuple(notes))


def _probability(log_odds: float) -> float:
    return float(1 / (1 + np.exp(-log_odds)))


def _placed(pose: Weights, sketch: Sketch, axes: Floats) -> tuple[Placement, bool]:
    """The way into atlas space, and whether the tree reaches both lungs there."""
    placement = place(pose, sketch, axes)
    sideways = sketch.moved(placement.matrix, placement.shift).ends[:, 0]
    return placement, min((sideways > _LUNG_MM).mean(), (sideways < -_LUNG_MM).mean()) > 0.1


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
