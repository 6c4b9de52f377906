"""Names that a user has fixed, as limits on what the search may do."""

from collections.abc import Mapping

import numpy as np

from airwaytree.arrays import Flags, Floats
from airwaytree.labeling.nomenclature import BRONCHI, LOBES, lineage
from airwaytree.labeling.territories import CODES, NUMBER, SEGMENT_NUMBERS, SEGMENT_OF, WITHIN, territory_of
from airwaytree.tree import Note, Tree

_VARIANT_HOMES = {"RB*": "RLL", "LB*": "LLL", "TB": "Trachea"}


def consistent_pins(tree: Tree, pins: Mapping[int, str]) -> tuple[dict[int, str], tuple[Note, ...]]:
    """The pins that can hold together. Where two cannot, the later wins, and a note tells of the other."""
    kept: dict[int, str] = {}
    notes = []
    for branch, code in reversed(list(pins.items())):
        rival = next((other for b, other in kept.items() if _clash(tree, branch, code, b, other)), None)
        if rival is None:
            kept[branch] = code
        else:
            message = f"The pinned name {code} was not applied: it contradicts the later pinned name {rival}."
            notes.append(Note("pin-contradicted", message))
    return kept, tuple(notes)


def forbidden(tree: Tree, pins: Mapping[int, str]) -> Flags:
    """(B, territories) what each branch may not be.

    A pinned branch and its descendants lie in the pinned territory. Nothing else does, unless it is pinned there too.
    """
    ruled_out = np.zeros((len(tree), len(CODES)), dtype=bool)
    subtrees = {branch: tree.subtree(branch) for branch in pins}
    for branch, code in pins.items():
        home = _home(code)
        ruled_out |= np.outer(subtrees[branch], ~WITHIN[:, home])
        if code == CODES[home]:
            allowed = np.any([subtrees[b] for b, other in pins.items() if WITHIN[_home(other), home]], axis=0)
            if BRONCHI[code].level != "central":  # a main bronchus may be pinned below a side branch
                ruled_out |= np.outer(~allowed, WITHIN[:, home])
            if BRONCHI[code].level in ("central", "lobe", "trunk"):
                ruled_out[branch] |= np.arange(len(CODES)) != home
    return ruled_out


def redirected(probabilities: Floats, ruled_out: Flags) -> Floats:
    """What was the probability of a segment that is now ruled out goes to the other segments, of its lobe above all.

    Otherwise a bronchus that has lost its name to a pin would as soon stay unnamed as take the name that was freed.
    """
    lost = (probabilities * (ruled_out & (SEGMENT_OF >= 0))).sum(axis=1, keepdims=True)
    lobes = WITHIN[:, [NUMBER[lobe] for lobe in LOBES]].astype(float)
    nearness = (probabilities @ WITHIN[:, SEGMENT_NUMBERS] + 1e-3) * (
        probabilities @ lobes @ lobes[SEGMENT_NUMBERS].T + 1e-3
    )
    nearness *= ~ruled_out[:, SEGMENT_NUMBERS]
    result = probabilities * ~ruled_out
    result[:, SEGMENT_NUMBERS] += lost * nearness / nearness.sum(axis=1, keepdims=True).clip(min=1e-12)
    return result


def _home(code: str) -> int:
    return territory_of(_VARIANT_HOMES.get(code, code))


def _clash(tree: Tree, branch: int, code: str, other_branch: int, other_code: str) -> bool:
    if branch in tree.path_to(other_branch):
        return not WITHIN[_home(other_code), _home(code)] and other_code not in _VARIANT_HOMES
    return other_branch in tree.path_to(branch) and _clash(tree, other_branch, other_code, branch, code)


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
