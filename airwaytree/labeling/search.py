"""The hierarchical geodesic search (algorithms 1 to 3 of Feragen et al.), with room for evidence.

A step tries stems for the parts of one bronchus. A hypothesis is worth the evidence for the territories that it
implies, less its mean geodesic distance to the atlas trees. The best few are carried into the steps below.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.methods import Method, Step
from airwaytree.labeling.shapes import Spanner
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import DEPTH, PARTS, territory_of
from airwaytree.tree import Tree
from airwaytree.treespace import pairwise_distances

_ABSENT = -1
_HOPELESS = 8.0  # a hypothesis this far behind the best is not carried on
_PAIRS_AT_ONCE = 200_000


class Solution(NamedTuple):
    value: float
    pieces: dict[int, str]  # the top of each subtree that was not divided further -> its label


def search(tree: Tree, evidence: Floats, atlas_shapes: Mapping[str, Floats], method: Method) -> dict[int, str]:
    """Labels for disjoint subtrees, given each branch's evidence (B, territories) for being each territory."""
    return _Search(tree, evidence, atlas_shapes, method).solve("Trachea", (0,)).pieces


class _Search:
    def __init__(self, tree: Tree, evidence: Floats, atlas_shapes: Mapping[str, Floats], method: Method) -> None:
        self.tree, self.atlas_shapes, self.method = tree, atlas_shapes, method
        self.spanner = Spanner(tree)
        self.above = Sketch.of(tree).above.toarray() > 0  # [b, a]: a is b or its ancestor
        self.worth, self.worth_as_trunk = _subtree_worth(tree, evidence, method.stem_cost)
        self.solved: dict[tuple[str, tuple[int, ...]], Solution] = {}

    def solve(self, whole: str, tops: tuple[int, ...]) -> Solution:
        """The best way to divide the subtrees under `tops`, which all belong to the bronchus `whole`."""
        if whole not in self.method.steps:
            return Solution(self._hope(whole, tops), dict.fromkeys(tops, whole))
        if (whole, tops) not in self.solved:
            stems, values = self._hypotheses(whole, tops)
            best = np.argsort(-values, kind="stable")[: self.method.hypotheses]
            solutions = [
                self._carry_on(whole, tops, stems[i], values[i]) for i in best if values[i] > values.max() - _HOPELESS
            ]
            undivided = Solution(self._hope(whole, tops), dict.fromkeys(tops, whole))
            self.solved[whole, tops] = max(solutions, key=lambda solution: solution.value, default=undivided)
        return self.solved[whole, tops]

    def _hope(self, label: str, tops: tuple[int, ...]) -> float:
        """What the evidence alone makes of giving these subtrees to a label."""
        return float(self.worth[list(tops), territory_of(label)].sum())

    def _hypotheses(self, whole: str, tops: tuple[int, ...]) -> tuple[Indices, Floats]:
        """(H, parts) the main stem of each part, and (H,) what each choice is worth."""
        step, territory = self.method.steps[whole], territory_of(whole)
        region = np.flatnonzero(self.above[:, tops].any(axis=1))
        higher = self.above[np.ix_(region, region)] & ~np.eye(len(region), dtype=bool)
        # A stem is worth what its subtree gains as that part, and costs what its ancestors lose by becoming trunk.
        gains = self.worth[region][:, [territory_of(p) for p in step.parts]] - self.worth[region, territory, None]
        gains += self.method.presence_bonus - self.method.stem_cost
        losses = self.worth[region, territory] - self.worth_as_trunk[region, territory]

        stems = self._admissible(step, higher, gains - (higher @ losses)[:, None])
        found = stems != _ABSENT
        trunks = (higher[stems] & found[..., None]).any(axis=1)
        values = (gains[stems, np.arange(len(step.parts))] * found).sum(axis=1) - trunks @ losses
        stems, complete = np.where(found, region[stems], _ABSENT), found.all(axis=1)
        if self.method.geodesic_weight and whole in self.atlas_shapes and complete.any():
            values[complete] -= self.method.geodesic_weight * self._excess_distance(whole, stems[complete])
        return stems, values + self._hope(whole, tops)

    def _admissible(self, step: Step, higher: np.ndarray, promise: Floats) -> Indices:
        """Every choice among each part's most promising stems in which no stem is, or lies under, another."""
        generations = higher.sum(axis=1)
        near = np.flatnonzero(generations <= step.generations)
        related = np.pad(higher | higher.T | np.eye(len(higher), dtype=bool), (0, 1))  # the padding is for _ABSENT
        choices = np.empty((1, 0), dtype=np.intp)
        for part_promise in promise[near].T:
            tried = near[np.lexsort((generations[near], -part_promise))[: self.method.stems_tried]]
            tried = tried if self.method.strict else np.append(tried, _ABSENT)
            rows, columns = np.nonzero(~related[choices[:, :, None], tried].any(axis=1))
            choices = np.column_stack([choices[rows], tried[columns]])
        return choices

    def _excess_distance(self, whole: str, stems: Indices) -> Floats:
        """Mean geodesic distance to the atlas trees: zero if as near as they are to each other, one if twice as far."""
        atlas = self.atlas_shapes[whole]
        batches = np.array_split(stems, min(len(stems), 1 + len(stems) * len(atlas) // _PAIRS_AT_ONCE))
        distances = [pairwise_distances(self.spanner.shapes(batch), atlas).mean(axis=1) for batch in batches]
        spread = np.sqrt(2 * atlas.var(axis=0).sum())
        return np.concatenate(distances) / (spread + 1) - 1

    def _carry_on(self, whole: str, tops: tuple[int, ...], stems: Indices, value: float) -> Solution:
        pieces: dict[int, str] = {}
        for label, subtrees in self._shares(whole, tops, stems).items():
            if label == whole:
                pieces |= dict.fromkeys(subtrees, whole)
            else:
                below = self.solve(label, tuple(sorted(subtrees)))
                value += below.value - self._hope(label, tuple(subtrees))
                pieces |= below.pieces
        return Solution(value, pieces)

    def _shares(self, whole: str, tops: tuple[int, ...], stems: Indices) -> dict[str, list[int]]:
        """The subtrees that each part gets: its main stem, and side branches that the evidence gives it."""
        step, territory = self.method.steps[whole], territory_of(whole)
        main = {stem: part for stem, part in zip(stems.tolist(), step.parts, strict=True) if stem != _ABSENT}
        stems_below = self.above[list(main)].sum(axis=0)
        parts = [territory_of(part) for part in step.parts]
        shares: dict[str, list[int]] = {}
        pending = list(tops)
        for branch in pending:
            label: str | None = main.get(branch)
            if label is None and self.method.strict and stems_below[branch] == 1:  # backtracing
                label = next(part for stem, part in main.items() if self.above[stem, branch])
            elif label is None and not stems_below[branch]:
                if self.worth[branch, territory] > self.worth_as_trunk[branch, territory]:
                    label = step.parts[self.worth[branch, parts].argmax()]
                elif self.method.strict:
                    label = step.leftovers_to
                elif not self.tree.children[branch]:
                    label = whole
            if label is None:
                pending += self.tree.children[branch]
            else:
                shares.setdefault(label, []).append(branch)
        return shares


def _subtree_worth(tree: Tree, evidence: Floats, stem_cost: float) -> tuple[Floats, Floats]:
    """(B, territories) twice: the most evidence that each subtree can collect within each territory, and the most
    if its top branch is that territory's own trunk."""
    worth, as_trunk = np.empty_like(evidence), evidence.copy()
    padded_parts = np.array([parts + [-1] * (4 - len(parts)) for parts in PARTS])
    for level in reversed(tree.levels):
        best = np.pad(as_trunk[level], ((0, 0), (0, 1)), constant_values=-np.inf)
        for depth in reversed(range(DEPTH.max())):
            wholes = np.flatnonzero(depth == DEPTH)
            best[:, wholes] = np.maximum(best[:, wholes], best[:, padded_parts[wholes]].max(axis=2) - stem_cost)
        worth[level] = best[:, :-1]
        if level[0] > 0:
            np.add.at(as_trunk, tree.parents[level], worth[level])
    return worth, as_trunk
