"""The default method: networks give each branch a probability for each territory, and a search labels the tree.

A step tries stems for the parts of one bronchus. A hypothesis scores the evidence for the territories that it
implies, less its mean geodesic distance to the atlas trees. The best few are carried into the steps below.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.labeling.anatomy import FUSED, Anatomy, Codes
from airwaytree.labeling.features import Chords, territory_features
from airwaytree.labeling.network import Weights, predict, softmax
from airwaytree.labeling.nomenclature import BRONCHI, LOBES
from airwaytree.labeling.shapes import Spanner
from airwaytree.labeling.territories import (
    CODES,
    DEPTH,
    NUMBER,
    PARTS,
    SAME_SEGMENT,
    SEGMENT_NUMBERS,
    SEGMENT_OF,
    WITHIN,
    territory_of,
)
from airwaytree.tree import Tree
from airwaytree.treespace import pairwise_distances

STEPS = {CODES[whole]: tuple(CODES[part] for part in parts) for whole, parts in enumerate(PARTS) if parts}
CENTRAL_BRANCHES = 192  # the networks and the search see this many; smaller ones take their parents' names
FLOOR = 1e-3  # added to probabilities, so that no one branch can decide everything
# A territory's score is the sum of the outputs for it and for all that hold it, so related territories learn together.
POOLING = 0.5 * WITHIN.astype(np.float32)

_ENSEMBLE_SHARPENING = 0.85  # the temperature is fitted to single networks, and averaging them softens them again
_STEMS_TRIED, _HYPOTHESES = 3, 3  # for each part, and carried into the steps below
_GEODESIC_WEIGHT, _STEM_COST, _PRESENCE_BONUS = 3, 1, 3  # in log probability
_MOST_WITHOUT_DATA = 0.8  # no labelled data stands behind LB1, LB2, LB7 and an LB8 beside it
_MOST = 0.999
_ABSENT = -1
_BEAM = 8.0  # a hypothesis this far behind the best is not carried on
_PAIRS_AT_ONCE = 200_000


class Solution(NamedTuple):
    value: float
    pieces: dict[int, str]  # the top of each subtree that was not divided further -> its label


def probabilities(networks: Sequence[Weights], temperature: float, tree: Tree) -> Floats:
    """(B, territories) for a tree in atlas space."""
    chords = Chords.of(tree)
    features = territory_features(chords)[None]
    scores = [predict(weights, features, chords.kinship)[0] @ POOLING.T for weights in networks]
    if len(networks) > 1:
        temperature *= _ENSEMBLE_SHARPENING
    return softmax(np.array(scores, dtype=float) / temperature).mean(axis=0)


def label_tree(
    tree: Tree, probabilities: Floats, atlas_shapes: Mapping[str, Floats], ruled_out: Flags
) -> dict[int, str]:
    """The label of the top branch of each subtree that was not divided further."""
    evidence = np.log(probabilities @ SAME_SEGMENT + FLOOR) + 0.5 * np.log(probabilities + FLOOR) - 1e6 * ruled_out
    return _Search(tree, evidence, atlas_shapes).solve("Trachea", (0,)).pieces


class _Search:
    def __init__(self, tree: Tree, evidence: Floats, atlas_shapes: Mapping[str, Floats]) -> None:
        self.tree, self.atlas_shapes = tree, atlas_shapes
        self.spanner = Spanner(tree)
        self.above = self.spanner.above
        self.score, self.score_as_trunk = _subtree_score(tree, evidence, _STEM_COST)
        self.solved: dict[tuple[str, tuple[int, ...]], Solution] = {}

    def solve(self, whole: str, tops: tuple[int, ...]) -> Solution:
        """The best way to divide the subtrees under `tops`, which all belong to the bronchus `whole`."""
        if whole not in STEPS:
            return Solution(self._bound(whole, tops), dict.fromkeys(tops, whole))
        if (whole, tops) not in self.solved:
            stems, values = self._hypotheses(whole, tops)
            best = np.argsort(-values, kind="stable")[:_HYPOTHESES]
            solutions = [
                self._carry_on(whole, tops, stems[i], values[i]) for i in best if values[i] > values.max() - _BEAM
            ]
            undivided = Solution(self._bound(whole, tops), dict.fromkeys(tops, whole))
            self.solved[whole, tops] = max(solutions, key=lambda solution: solution.value, default=undivided)
        return self.solved[whole, tops]

    def _bound(self, label: str, tops: tuple[int, ...]) -> float:
        """What the evidence alone makes of giving these subtrees to a label."""
        return float(self.score[list(tops), territory_of(label)].sum())

    def _hypotheses(self, whole: str, tops: tuple[int, ...]) -> tuple[Indices, Floats]:
        """(H, parts) the main stem of each part, and (H,) what each choice scores."""
        step, territory = STEPS[whole], territory_of(whole)
        region = np.flatnonzero(self.above[:, tops].any(axis=1))
        higher = self.above[np.ix_(region, region)] & ~np.eye(len(region), dtype=bool)
        # A stem scores what its subtree gains as that part, and costs what its ancestors lose by becoming trunk.
        gains = self.score[region][:, [territory_of(p) for p in step]] - self.score[region, territory, None]
        gains += _PRESENCE_BONUS - _STEM_COST
        losses = self.score[region, territory] - self.score_as_trunk[region, territory]

        stems = self._admissible(higher, gains - (higher @ losses)[:, None])
        found = stems != _ABSENT
        trunks = (higher[stems] & found[..., None]).any(axis=1)
        values = (gains[stems, np.arange(len(step))] * found).sum(axis=1) - trunks @ losses
        stems, complete = np.where(found, region[stems], _ABSENT), found.all(axis=1)
        if whole in self.atlas_shapes and complete.any():
            values[complete] -= _GEODESIC_WEIGHT * self._excess_distance(whole, stems[complete])
        return stems, values + self._bound(whole, tops)

    def _admissible(self, higher: np.ndarray, gain: Floats) -> Indices:
        """Every choice among each part's most promising stems in which no stem is, or lies under, another."""
        generations = higher.sum(axis=1)
        near = np.arange(len(higher))
        related = np.pad(higher | higher.T | np.eye(len(higher), dtype=bool), (0, 1))  # the padding is for _ABSENT
        choices = np.empty((1, 0), dtype=np.intp)
        for part_gain in gain[near].T:
            tried = near[np.lexsort((generations[near], -part_gain))[:_STEMS_TRIED]]
            tried = np.append(tried, _ABSENT)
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
                value += below.value - self._bound(label, tuple(subtrees))
                pieces |= below.pieces
        return Solution(value, pieces)

    def _shares(self, whole: str, tops: tuple[int, ...], stems: Indices) -> dict[str, list[int]]:
        """The subtrees that each part gets: its main stem, and side branches that the evidence gives it."""
        step, territory = STEPS[whole], territory_of(whole)
        main = {stem: part for stem, part in zip(stems.tolist(), step, strict=True) if stem != _ABSENT}
        stems_below = self.above[list(main)].sum(axis=0)
        parts = [territory_of(part) for part in step]
        shares: dict[str, list[int]] = {}
        pending = list(tops)
        for branch in pending:
            label: str | None = main.get(branch)
            if label is None and not stems_below[branch]:
                if self.score[branch, territory] > self.score_as_trunk[branch, territory]:
                    label = step[self.score[branch, parts].argmax()]
                elif not self.tree.children[branch]:
                    label = whole
            if label is None:
                pending += self.tree.children[branch]
            else:
                shares.setdefault(label, []).append(branch)
        return shares


def _subtree_score(tree: Tree, evidence: Floats, stem_cost: float) -> tuple[Floats, Floats]:
    """(B, territories) twice: the most evidence that each subtree can collect within each territory, and the most
    if its top branch is that territory's own trunk."""
    score, as_trunk = np.empty_like(evidence), evidence.copy()
    padded_parts = np.array([parts + [-1] * (4 - len(parts)) for parts in PARTS])
    for level in reversed(tree.levels):
        best = np.pad(as_trunk[level], ((0, 0), (0, 1)), constant_values=-np.inf)
        for depth in reversed(range(DEPTH.max())):
            wholes = np.flatnonzero(depth == DEPTH)
            best[:, wholes] = np.maximum(best[:, wholes], best[:, padded_parts[wholes]].max(axis=2) - stem_cost)
        score[level] = best[:, :-1]
        if level[0] > 0:
            np.add.at(as_trunk, tree.parents[level], score[level])
    return score, as_trunk


def confidences(anatomy: Anatomy, probabilities: Floats, pins: dict[int, str]) -> tuple[Floats, Codes]:
    """Per branch, the probability that its segment is right, and the runner-up.

    For a named bronchus above the segments, it is the probability of that name.
    """
    rows, territories = np.arange(len(probabilities)), anatomy.territories
    named_central = (SEGMENT_OF[territories] < 0) & np.array([name is not None for name in anatomy.names])
    of_segment = (probabilities * SAME_SEGMENT[territories]).sum(axis=1)
    # A lobar bronchus that never forks is rightly named whichever of its parts it runs into.
    unforked = (anatomy.tree.child_counts == 0) & np.isin(territories, [NUMBER[code] for code in (*LOBES, "Lingula")])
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
        confidence[anatomy.tree.subtree(branch) if settles_subtree else branch] = 1
    return confidence, runners_up
