"""A user's corrections. They are kept as places, because branch ids change when a mask is extracted again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.errors import InputError
from airwaytree.tree.tree import Note, Tree

MATCH_DISTANCE_MM = 3.0


@dataclass(frozen=True)
class Correction:
    """Pin `name` to the branch that passes through `point`, or delete that branch and all below it."""

    action: Literal["name", "delete"]
    point: tuple[float, float, float]
    name: str | None = None

    def __post_init__(self) -> None:
        if self.action not in ("name", "delete"):
            raise InputError(f"There is no correction {self.action!r}. The actions are: name, delete.")

    @classmethod
    def at(cls, tree: Tree, branch: int, action: Literal["name", "delete"], name: str | None = None) -> "Correction":
        x, y, z = tree.points_at([0.5])[branch, 0].tolist()
        return cls(action, (x, y, z), name)


@dataclass(frozen=True, eq=False)
class Corrected:
    tree: Tree  # without the deleted branches
    index: Indices  # each original branch's index in `tree`, or -1
    pins: dict[int, str]  # branch of `tree` -> name
    notes: tuple[Note, ...]  # corrections that no longer match a branch


def apply_corrections(tree: Tree, corrections: Sequence[Correction]) -> Corrected:
    """Match each correction to a branch. Of two names for one branch, the later wins."""
    keep = np.ones(len(tree), dtype=bool)
    pins: dict[int, str] = {}
    notes = []
    for correction in corrections:
        branch = _branch_near(tree, correction.point)
        if branch is None or (branch == 0 and correction.action == "delete"):
            notes.append(_unmatched(correction))
        elif correction.action == "delete":
            keep[branch] = False
        elif correction.name:
            pins.pop(branch, None)
            pins[branch] = correction.name
    corrected, index = (tree, np.arange(len(tree))) if keep.all() else tree.simplified(keep)
    return Corrected(corrected, index, {int(index[b]): name for b, name in pins.items() if index[b] >= 0}, tuple(notes))


def _branch_near(tree: Tree, point: tuple[float, float, float]) -> int | None:
    distances, _ = tree.distances_to(np.array(point))
    nearest = distances.argmin()
    return int(tree.point_branches[nearest]) if distances[nearest] <= MATCH_DISTANCE_MM else None


def _unmatched(correction: Correction) -> Note:
    what = "deletion" if correction.action == "delete" else f"pinned name {correction.name}"
    where = ", ".join(f"{value:.1f}" for value in correction.point)
    return Note(
        "correction-unmatched",
        f"The {what} at RAS ({where}) was not applied: no branch that it could apply to passes within "
        f"{MATCH_DISTANCE_MM:g} mm.",
    )
