"""The result of naming a tree's bronchi."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airwaytree.arrays import Flags, Floats
from airwaytree.tree import Note

SURE = 0.9  # a name with less confidence is worth a look


@dataclass(frozen=True, eq=False)
class Naming:
    """A tree's names. Lists and arrays have an entry a branch, with None or NaN where there is nothing to say."""

    names: list[str | None]  # the bronchus's own name
    lobes: list[str | None]  # these three say which territory it lies in
    segments: list[str | None]
    subsegments: list[str | None]
    confidence: Floats  # the probability that the lobe and segment are right
    stem_confidence: Floats  # the probability that this very branch is the bronchus that it is named as
    runners_up: list[str | None]
    pinned: Flags
    presence: dict[str, str]  # code -> one of the words at the top of `patterns`
    variants: dict[str, bool | None]  # each of `patterns.VARIANTS`; None where it cannot be told
    pattern: tuple[str, ...] = ()  # the branching pattern in sentences
    doubtful: tuple[str, ...] = ()  # the bronchi that a reviewer should look at, the least sure first
    atlas_distances: dict[str, float] = field(default_factory=dict)  # how unusually a bronchus divides; 1 is usual
    withheld: str | None = None  # why there are no names, if there are none
    notes: tuple[Note, ...] = ()
    axes: Floats = field(default_factory=lambda: np.eye(3))  # `points @ axes.T` is the anatomy upright, as it was named

    def columns(self) -> dict[str, list[Any]]:
        """The per-branch keys of tree.json."""
        return {
            "name": self.names,
            "lobe": self.lobes,
            "segment": self.segments,
            "subsegment": self.subsegments,
            "confidence": _rounded(self.confidence),
            "stem_confidence": _rounded(self.stem_confidence),
            "runner_up": self.runners_up,
        }


def _rounded(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 3) for value in values.tolist()]
