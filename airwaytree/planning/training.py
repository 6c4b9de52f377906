"""Fits the weights of `supply.py`: `python -m airwaytree.planning.training LABELLED_TREES_FOLDER`.

Deep labelled trees stand in for lungs. A point near a small bronchus belongs to that bronchus's segment, and the model
learns to tell so from what is left of the tree after it has been cut back, as a thick-slice scan would show it.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import log_softmax

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling import LabelledTree
from airwaytree.labeling.labelled import restored
from airwaytree.labeling.nomenclature import lineage
from airwaytree.labeling.territories import CODES, SEGMENT_OF
from airwaytree.planning import supply
from airwaytree.planning.supply import OF_SIDE, TERRITORIES, Evidence, Weights
from airwaytree.storage import write_json
from airwaytree.tree import read_stored_tree

CUTS_A_TREE = 6
POINTS_A_CUT = 150
SHARE_MISSING = 0.04  # of the segmental and lobar bronchi
REACH_MM = 18.0  # from the bronchi; it gives the trees lungs of a usual volume, with room for the heart
RIDGE = 1e-4

Example = tuple[str, Evidence, Indices]  # a side, and for each point its true segment among that side's


def examples(labelled: LabelledTree, random: np.random.Generator) -> Iterator[Example]:
    labelled = restored(labelled.cleaned())
    tree, segments = labelled.tree, SEGMENT_OF[labelled.territories]
    codes = [CODES[number] for number in np.where(segments >= 0, segments, labelled.territories)]
    carina = tree.ends[tree.carina]
    whole = {code: points - carina for code, points in supply.bronchus_points(tree, codes).items()}
    downstream = tree.sum_over_subtrees(tree.lengths)
    for side, own in OF_SIDE.items():
        if not set(own) <= set(whole):
            continue
        known = np.vstack([whole[code] for code in own])
        lung = random.uniform(known.min(axis=0) - REACH_MM, known.max(axis=0) + REACH_MM, (6000, 3))
        distances, nearest = KDTree(known).query(lung, distance_upper_bound=REACH_MM)
        lung, nearest = lung[distances < REACH_MM], nearest[distances < REACH_MM]
        truth = np.repeat(np.arange(len(own)), [len(whole[code]) for code in own])[nearest]
        for _ in range(CUTS_A_TREE):
            # The branches that carry most are the widest, and so the last to be lost.
            width = downstream * random.lognormal(0, 0.4, len(tree))
            lost = width < np.sort(width)[-min(len(tree), round(np.exp(random.uniform(np.log(12), np.log(250)))))]
            gone = {code for code in dict.fromkeys(codes) if len(lineage(code)) > 2 and random.random() < SHARE_MISSING}
            lost = tree.sum_from_root(lost | np.array([code in gone for code in codes]))
            left = supply.bronchus_points(tree, [None if cut else code for cut, code in zip(lost, codes, strict=True)])
            some = random.integers(len(lung), size=POINTS_A_CUT)
            bronchi = {code: points - carina for code, points in left.items()}
            yield side, supply.evidence(lung[some], lung, bronchi, side), truth[some]


def fit_weights(trees: Sequence[LabelledTree], seed: int = 0) -> Weights:
    """Maximum likelihood, with a light ridge."""
    random = np.random.default_rng(seed)
    made = [example for labelled in trees for example in examples(labelled, random)]
    sides = []
    for side, own in OF_SIDE.items():
        found, truths = zip(*((one, truth) for which, one, truth in made if which == side), strict=True)
        by_kind = [np.einsum("sk,sfn->kfsn", np.eye(3, dtype=np.float32)[one.kinds], one.bronchi) for one in found]
        truth = np.arange(len(own))[:, None] == np.concatenate(truths)
        rows = [TERRITORIES.index(code) for code in own]
        sides.append((np.concatenate(by_kind, axis=-1), np.hstack([one.places for one in found]), truth, rows))
    cut, count = np.prod(sides[0][0].shape[:2]), len(made) * POINTS_A_CUT

    def unpacked(flat: Floats) -> Weights:
        return Weights(flat[:cut].reshape(3, -1), flat[cut:].reshape(len(TERRITORIES), -1))

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights, total, slope = unpacked(flat.astype(np.float32)), RIDGE * flat @ flat, 2 * RIDGE * flat
        slopes = unpacked(slope)  # views of it
        for bronchi, places, truth, rows in sides:
            chances = log_softmax(np.tensordot(weights.bronchi, bronchi, 2) + weights.places[rows] @ places, axis=0)
            excess = (np.exp(chances) - truth) / np.float32(count)
            total -= chances[truth].sum(dtype=float) / count
            slopes.bronchi[:] += np.tensordot(bronchi, excess, 2)
            slopes.places[rows] += excess @ places.T
        return float(total), slope

    start = np.zeros(cut + len(TERRITORIES) * len(sides[0][1]))
    return unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200, "maxcor": 40}).x)


def read_labelled(folder: Path) -> list[LabelledTree]:
    stored = map(read_stored_tree, sorted(folder.glob("*.json")))
    return [LabelledTree.from_columns(one.tree, one.columns) for one in stored]


if __name__ == "__main__":
    fitted = fit_weights(read_labelled(Path(sys.argv[1])))
    write_json(supply.WEIGHTS_FILE, {key: values.round(3).tolist() for key, values in fitted._asdict().items()})
