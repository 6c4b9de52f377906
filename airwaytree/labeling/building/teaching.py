"""Trains an atlas's networks on varied copies of labelled trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from airwaytree.labeling.atlas import Atlas
from airwaytree.labeling.networks import evidence, pose
from airwaytree.labeling.networks.descent import Lesson, train
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.networks.transformer import Weights
from airwaytree.labeling.networks.variation import varied

Progress = Callable[[int, int, str], None]

NETWORKS = 4
STEPS = 3000
_RATE, _ADAPTING_RATE = 6e-3, 6e-4
_ADAPTING_STEPS_AN_EXAMPLE = 30
_HELD_OUT = 0.05  # the share of subjects that each network does not see, on which it is calibrated


@dataclass
class Teacher:
    examples: Sequence[Example]  # in atlas space
    subjects: np.ndarray  # of each example
    rng: np.random.Generator
    progress: Progress
    _done: int = 0
    _total: int = 0

    def from_scratch(self, steps: int) -> tuple[Weights, tuple[Weights, ...], float]:
        """The pose network, the evidence networks and their temperature."""
        self._total = steps * (NETWORKS + 2)
        pose_weights = self._train(pose.untrained(self.rng), self._pose_lesson, self.examples, 2 * steps, _RATE)
        shuffled = self.rng.permutation(np.unique(self.subjects))
        count = max(1, round(_HELD_OUT * len(shuffled)))
        networks, held_out = [], []
        for member in range(NETWORKS):
            unseen = np.isin(self.subjects, shuffled[member * count : (member + 1) * count])
            taught = [self.examples[i] for i in np.flatnonzero(~unseen).tolist()]
            networks.append(self._train(evidence.untrained(self.rng), evidence.lesson, taught, steps, _RATE))
            held_out += [(networks[-1], self.examples[i]) for i in np.flatnonzero(unseen).tolist()]
        return pose_weights, tuple(networks), evidence.best_temperature(held_out)

    def adapt(self, base: Atlas, most_steps: int) -> Atlas:
        """The base's evidence, trained on and then moved only part of the way, so that a few trees cannot undo it."""
        steps = min(most_steps, _ADAPTING_STEPS_AN_EXAMPLE * len(self.examples))
        self._total = steps * len(base.evidence)
        new_subjects = len(set(self.subjects))
        part = (new_subjects / (new_subjects + base.provenance["subjects"])) ** 0.5
        networks = []
        for old in base.evidence:
            new = self._train(old, evidence.lesson, self.examples, steps, _ADAPTING_RATE)
            networks.append({name: old[name] + part * (new[name] - old[name]) for name in old})
        return replace(base, evidence=tuple(networks))

    def _pose_lesson(self, example: Example) -> Lesson:
        return pose.lesson(example, self.rng)

    def _train(
        self, start: Weights, lesson: Callable[[Example], Lesson], examples: Sequence[Example], steps: int, rate: float
    ) -> Weights:
        def next_lesson() -> Lesson:
            self._done += 1
            if self._done % 50 == 0 or self._done == self._total:
                self.progress(self._done, self._total, "Learning the names")
            return lesson(varied(examples[int(self.rng.integers(len(examples)))], self.rng))

        return train(start, next_lesson, steps, rate)
