"""How sure each name is, and what else it could be."""

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.describing.anatomy import Anatomy, Codes
from airwaytree.labeling.describing.fused import FUSED
from airwaytree.labeling.nomenclature import BRONCHI, LOBES
from airwaytree.labeling.territories import CODES, NUMBER, SAME_SEGMENT, SEGMENT_NUMBERS, SEGMENT_OF, WITHIN

# No labelled data stands behind LB1, LB2, LB7 and an LB8 beside it, so they are never shown as certain.
_MOST_WITHOUT_DATA = 0.8
_MOST = 0.999


def confidences(anatomy: Anatomy, probabilities: Floats, pins: dict[int, str]) -> tuple[Floats, Codes]:
    """Per branch, the probability that its segment is right, and the runner-up.

    For a named bronchus above the segments, it is the probability of that name.
    """
    rows, territories = np.arange(len(probabilities)), anatomy.territories
    named_central = (SEGMENT_OF[territories] < 0) & np.array([name is not None for name in anatomy.names])
    of_segment = (probabilities * SAME_SEGMENT[territories]).sum(axis=1)
    # A lobar bronchus that never forks is rightly named whichever of its parts it runs into.
    unforked = (anatomy.sketch.child_counts == 0) & np.isin(territories, [NUMBER[code] for code in (*LOBES, "Lingula")])
    of_name = np.where(unforked, (probabilities @ WITHIN)[rows, territories], probabilities[rows, territories])
    confidence = np.where(named_central, of_name, of_segment).clip(max=_MOST)

    # A segment's rivals are the other segments; above them, the other central bronchi are too.
    rivals = np.where((SEGMENT_OF < 0) & (SEGMENT_OF[territories, None] < 0), probabilities, -1)
    rivals[:, SEGMENT_NUMBERS] = probabilities @ WITHIN[:, SEGMENT_NUMBERS]
    rivals[rows, np.where(SEGMENT_OF[territories] < 0, territories, SEGMENT_OF[territories])] = -1
    for branch, name in enumerate(anatomy.names):  # a bronchus that runs on into the next has the outer one's name
        if name in NUMBER:
            rivals[branch, NUMBER[name]] = -1
    runners_up: Codes = [CODES[rival] for rival in rivals.argmax(axis=1)]

    for branch, segment in enumerate(anatomy.segments):
        if segment in FUSED:
            apical = probabilities[branch, NUMBER["LB1+2a"]]
            share = {"LB1": apical, "LB2": confidence[branch] - apical}.get(segment, confidence[branch])
            confidence[branch] = np.clip(share, 0, _MOST_WITHOUT_DATA)
            runners_up[branch] = FUSED[segment]
    for branch, code in pins.items():  # a user's word settles the segment of all that lies under it
        settles_subtree = BRONCHI[code].level in ("segment", "subsegment")
        confidence[anatomy.sketch.subtree(branch) if settles_subtree else branch] = 1
    return confidence, runners_up
