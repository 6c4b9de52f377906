"""Tells LB1 from LB2 and LB7 from LB8, where they are bronchi of their own.

The labelled data has neither pair, so this is done by rule, and the names that result are model-labelled.
"""

from collections.abc import Mapping

import numpy as np

from airwaytree.arrays import Flags, Indices, unit
from airwaytree.labeling.networks.features import Subtrees
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import NUMBER, WITHIN

PAIRS = {"LB1+2": ("LB1", "LB2"), "LB7+8": ("LB7", "LB8")}
FUSED = {half: pair for pair, halves in PAIRS.items() for half in halves}

# Sines of a subtree's heading towards the midline: LB7's own, and its lead over the rest of LB7+8.
_MEDIAL, _MORE_MEDIAL = 0.15, 0.25
_SMALLEST_SHARE = 0.15  # of LB7+8; anything less is a twig


def halves(sketch: Sketch, territories: Indices, given: Mapping[int, str], sure: Flags) -> dict[int, str]:
    """The stems of LB1, LB2, LB7 and LB8 in a sketch in atlas space.

    `given` are stems that are known already. A pair is divided only at a branch whose territory is `sure`.
    """
    stems: dict[int, str] = {}
    for pair, (first, second) in PAIRS.items():
        inside = WITHIN[territories, NUMBER[pair]]
        known = {branch: code for branch, code in given.items() if code in (first, second) and inside[branch]}
        if len(set(known.values())) == 1:
            partner = second if first in known.values() else first
            known |= dict.fromkeys(_tops(sketch, inside & ~_related(sketch, list(known))).tolist(), partner)
        division = _first_division(sketch, inside)
        if not known and len(division) > 1:
            is_first = (_apical if pair == "LB1+2" else _medial)(sketch, territories, division)
            if is_first.sum() == 1 and sure[division[is_first]].all():
                known = {
                    int(branch): first if flag else second for branch, flag in zip(division, is_first, strict=True)
                }
        stems |= known
    return stems


def _apical(sketch: Sketch, territories: Indices, division: Indices) -> Flags:
    """By the usual convention LB1 is subsegment a, and LB2 is b and c. So one of two bronchi must be all of a."""
    apical = territories == NUMBER["LB1+2a"]
    holds_apical = (sketch.above.T @ apical > 0)[division]
    return apical[division] & (len(division) == 2) & (holds_apical.sum() == 1)


def _medial(sketch: Sketch, territories: Indices, division: Indices) -> Flags:
    """LB7 is clearly the most medial. So is a plain subsegment LB8b, so there must be a further sign of a segment."""
    medial = unit(Subtrees.of(sketch).centres - sketch.starts)[division, 0]
    shares = sketch.reach[division] / sketch.reach[division].sum()
    own_stem = ~WITHIN[territories[sketch.parents[division]], NUMBER["LB7+8"]]
    has_subsegments = territories[division] == NUMBER["LB7+8"]
    leads = medial > np.sort(medial)[-2] + _MORE_MEDIAL
    sizeable = (shares > _SMALLEST_SHARE) & (shares < 1 - _SMALLEST_SHARE) & (sketch.child_counts[division] > 0)
    return leads & sizeable & ((medial > _MEDIAL) | own_stem | has_subsegments)


def _first_division(sketch: Sketch, inside: Flags) -> Indices:
    """A territory's stems if it has several, and else the children of its one stem."""
    tops = _tops(sketch, inside)
    return np.flatnonzero(sketch.parents == tops[0]) if len(tops) == 1 else tops


def _tops(sketch: Sketch, inside: Flags) -> Indices:
    return np.flatnonzero(inside & ~np.append(inside, False)[sketch.parents])


def _related(sketch: Sketch, branches: list[int]) -> Flags:
    chosen = np.isin(np.arange(len(sketch)), branches)
    return sketch.above @ chosen + sketch.above.T @ chosen > 0
