"""The result of naming a tree's bronchi."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airwaytree.arrays import Flags, Floats
from airwaytree.tree import Note

SURE = 0.9  # a name with less confidence is worth a look


@dataclass(frozen=True, eq=False)
class Naming:
    """Lists and arrays have an entry a branch, with None or NaN where there is nothing to say."""

    names: list[str | None]  # the bronchus's own name
    lobes: list[str | None]  # these three say which territory it lies in
    segments: list[str | None]
    subsegments: list[str | None]
    confidence: Floats
    runners_up: list[str | None]
    pinned: Flags
    presence: dict[str, str]  # code -> "present", "not found in the segmentation" or "not assessable"
    pattern: tuple[str, ...] = ()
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
            "confidence": [None if np.isnan(value) else round(value, 3) for value in self.confidence.tolist()],
            "runner_up": self.runners_up,
        }
