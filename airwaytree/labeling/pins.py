"""What a user has stated, pinned names and removed lobes, as limits on the labelling."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from airwaytree.arrays import Flags, Floats
from airwaytree.errors import InputError
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import BRONCHI, LOBES, lineage
from airwaytree.labeling.territories import CODES, NUMBER, SAME_LOBE, SAME_SEGMENT, SEGMENT_OF, WITHIN, territory_of
from airwaytree.tree import Note, Tree

_LOBE_SPELLINGS = {"none": (), "right lung": LOBES[:3], "left lung": LOBES[3:]} | {
    text: (lobe,) for lobe in LOBES for text in (lobe.casefold(), BRONCHI[lobe].full_name.removesuffix(" bronchus"))
}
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
    in_segment = SEGMENT_OF >= 0
    lost = (probabilities * (ruled_out & in_segment)).sum(axis=1, keepdims=True)
    of_segment = probabilities @ SAME_SEGMENT + 1e-30
    # Within a segment, the networks' slight preference for one subsegment or another still holds.
    shares = (probabilities / of_segment + 1e-6) * (of_segment + 1e-3) * (probabilities @ SAME_LOBE + 1e-3)
    shares *= in_segment & ~ruled_out
    return probabilities * ~ruled_out + lost * shares / shares.sum(axis=1, keepdims=True).clip(min=1e-30)


def _home(code: str) -> int:
    return territory_of(_VARIANT_HOMES.get(code, code))


def _clash(tree: Tree, branch: int, code: str, other_branch: int, other_code: str) -> bool:
    if branch in tree.path_to(other_branch):
        return not WITHIN[_home(other_code), _home(code)] and other_code not in _VARIANT_HOMES
    return other_branch in tree.path_to(branch) and _clash(tree, other_branch, other_code, branch, code)


def wrong_side_notes(pins: Mapping[int, str], probabilities: Floats) -> list[Note]:
    return [
        Note(
            "pin-in-other-lung",
            f"The pinned name {code} is on a branch of the {side} lung. Check it, or the orientation.",
        )
        for branch, code in pins.items()
        for pinned, found, side in (("LMB", "RMB", "right"), ("RMB", "LMB", "left"))
        if pinned in lineage(code) and probabilities[branch] @ WITHIN[:, NUMBER[found]] > 0.5
    ]


def parse_lobes(text: str | Iterable[str]) -> tuple[str, ...]:
    """Lobes as a user may write them, such as "RUL, RML", "left upper lobe" or "right lung", as codes in order."""
    words = re.split(r"[,;+]|\band\b", text if isinstance(text, str) else ",".join(map(str, text)), flags=re.IGNORECASE)
    found: set[str] = set()
    for word in filter(None, (" ".join(word.casefold().split()) for word in words)):
        if (
            not (lobes := [_LOBE_SPELLINGS.get(part) for part in ([word] if word in _LOBE_SPELLINGS else word.split())])
            or None in lobes
        ):
            raise InputError(f"{word!r} is not a lobe. Use {', '.join(LOBES)}, 'right lung' or 'left lung'.")
        found.update(*filter(None, lobes))
    if len(found) == len(LOBES):
        raise InputError("Not all five lobes can have been removed.")
    return tuple(lobe for lobe in LOBES if lobe in found)


def after_removal(tree: Tree, lobes: Sequence[str]) -> Flags:
    """(B, territories) what each branch may be, given that these lobes were removed. A tip may be one's stump."""
    numbers = [NUMBER[lobe] for lobe in lobes]
    allowed = np.tile(~WITHIN[:, numbers].any(axis=1), (len(tree), 1))
    allowed[:, numbers] = tree.child_counts[:, None] == 0
    return allowed


def removed_but_seen(tree: Tree, probabilities: Floats, lobes: Sequence[str]) -> tuple[Flags, list[Note]]:
    """The branches of a lung in which the networks are sure of a fork of a lobe that was stated to be removed."""
    inside = probabilities @ WITHIN
    seen = [lobe for lobe in lobes if (inside[tree.child_counts > 0, NUMBER[lobe]] >= SURE).any()]
    message = (
        f"Stated to be removed, but it seems to be there: {', '.join(seen)}. That lung's names follow the statement "
        "and are unsure. Check the lobe and its side."
    )
    lungs = inside[:, [NUMBER[lineage(lobe)[1]] for lobe in seen]]
    return (lungs > 0.5).any(axis=1), [Note("removed-lobe-seen", message)] if seen else []
