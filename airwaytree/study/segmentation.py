"""Divides a mask's voxels among the named bronchi."""

from typing import TYPE_CHECKING

import numpy as np

from airwaytree import centerline
from airwaytree.arrays import Indices
from airwaytree.errors import InputError
from airwaytree.images import Segment
from airwaytree.labeling.nomenclature import BRONCHI, BRONCHUS_SNOMED, VALUES, Bronchus, describe

if TYPE_CHECKING:
    from airwaytree.study.analysis import Analysis

UNNAMED, LEAK, LEFT_OUT, NOT_AIRWAY = 100, 101, 102, 103
UNNAMED_RGB, LEAK_RGB = (0.85, 0.80, 0.70), (0.90, 0.10, 0.10)
_OTHERS = {
    UNNAMED: ("Unnamed airway", UNNAMED_RGB),
    LEAK: ("Leak", LEAK_RGB),
    LEFT_OUT: ("Left out of the tree", (0.35, 0.35, 0.35)),
    NOT_AIRWAY: ("Not airway", (0.55, 0.45, 0.60)),
}


def territories(analysis: "Analysis") -> list[str | None]:
    """Per branch, the code that it is coloured by: its segment, or above the segments the bronchus it is or follows."""
    naming, codes = analysis.naming, list[str | None]()
    for branch, parent in enumerate(analysis.tree.parents.tolist()):
        name, above = naming.names[branch], codes[parent] if parent >= 0 else None
        if name and BRONCHI[name].level == "variant":
            codes.append(name)
        elif above and BRONCHI[above].level == "variant" and not name:
            codes.append(above)
        else:
            codes.append(naming.segments[branch] or (name if name in VALUES else None) or naming.lobes[branch])
    return codes


def segmentation_of(analysis: "Analysis") -> tuple[Indices, list[Segment]]:
    """A value for each foreground voxel of the analysis's mask, and the segments that those values stand for."""
    if analysis.extraction is None:
        raise InputError("This analysis was made from a tree, so it has no voxels to label. Analyze the mask.")
    by_branch = np.array([VALUES[code] if code else UNNAMED for code in territories(analysis)], dtype=np.uint8)
    by_branch[analysis.tree.leaked] = LEAK
    # Index -1, of a deleted branch or a voxel in no branch, picks the value appended at the end.
    by_extracted_branch = np.append(by_branch, np.uint8(LEFT_OUT))[np.append(analysis.index, -1)]
    values = by_extracted_branch[analysis.extraction.voxel_branches]
    values[analysis.extraction.voxel_branches == centerline.NOT_AIRWAY] = NOT_AIRWAY
    present = np.bincount(values, minlength=NOT_AIRWAY + 1) > 0
    segments = [
        Segment(value, describe(code), BRONCHI[code].rgb, terminology(BRONCHI[code]))
        for code, value in VALUES.items()
        if present[value]
    ]
    segments += [Segment(value, name, rgb, "") for value, (name, rgb) in _OTHERS.items() if present[value]]
    return values, segments


def terminology(bronchus: Bronchus) -> str:
    """Slicer's terminology entry. Its lists stop at the main bronchi, so the rest are just "Bronchus"."""
    kind = f"{bronchus.snomed}^{bronchus.full_name.capitalize()}" if bronchus.snomed else f"{BRONCHUS_SNOMED}^Bronchus"
    return (
        "Segmentation category and type - DICOM master list~SCT^123037004^Anatomical Structure"
        f"~SCT^{kind}~^^~Anatomic codes - DICOM master list~^^~^^"
    )
