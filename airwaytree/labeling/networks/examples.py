"""Labelled sketches, which the networks learn from."""

from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import SEGMENT_NUMBERS, WITHIN


@dataclass(frozen=True, eq=False)
class Example:
    sketch: Sketch
    territories: Indices  # (B,)

    @classmethod
    def of(cls, labelled: LabelledTree) -> "Example":
        return cls(Sketch.of(labelled.tree), labelled.territories).pruned(labelled.plausible)

    def pruned(self, keep: Flags) -> "Example":
        sketch, remains = self.sketch.pruned(keep)
        territories = self.territories[remains]
        territories[0] = self.territories[0]  # a trachea that runs on into the only main bronchus is still the trachea
        return Example(sketch, territories)

    def only(self, keep: Flags) -> "Example":
        return Example(self.sketch.only(keep), self.territories[keep])

    def moved(self, matrix: Floats, shift: Vectors) -> "Example":
        return Example(self.sketch.moved(matrix, shift), self.territories)

    def with_branch(self, parent: int, end: Vectors, territory: int, adopts: list[int]) -> "Example":
        """One more branch, which becomes the parent of the branches in `adopts`."""
        parents = np.append(self.sketch.parents, parent)
        parents[adopts] = len(self.sketch)
        sketch, order = Sketch.ordered(parents, np.vstack([self.sketch.ends, end]), self.sketch.top)
        return Example(sketch, np.append(self.territories, territory)[order])

    def stem(self, territory: int) -> int | None:
        """The top of the largest subtree that lies within a territory."""
        inside = WITHIN[self.territories, territory]
        return int((self.sketch.reach * inside).argmax()) if inside.any() else None

    def landmarks(self) -> Vectors:
        """(segments, 3) where each segmental bronchus ends; NaN for those that are missing."""
        stems = [self.stem(segment) for segment in SEGMENT_NUMBERS]
        return np.array([np.full(3, np.nan) if stem is None else self.sketch.ends[stem] for stem in stems])
