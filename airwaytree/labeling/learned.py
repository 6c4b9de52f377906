"""The default method: networks score each branch for each territory, and a model over the whole tree decides.

In a valid labelling every branch lies within its parent's territory, and a fork's territory is the smallest that holds
its children's. A labelling's probability is the product of its branches' tempered scores, which makes a conditional
random field on the tree. Its marginals are exact, by one pass up the tree and one down.
"""

from collections.abc import Sequence

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.labeling.features import Chords, territory_features
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.network import Weights, predict, softmax
from airwaytree.labeling.territories import CODES, IS_PART, SAME_LOBE, SAME_SEGMENT, SEGMENT_OF, WHOLE_OF, WITHIN
from airwaytree.tree import Tree

CENTRAL_BRANCHES = 192  # twice what reaches every subsegment; smaller branches take their parents' names
_FLOOR = 1e-3  # added to probabilities, so that no one branch can decide everything
# A territory's score is the sum of the outputs for it and for all that hold it, so related territories learn together.
POOLING = 0.5 * WITHIN.astype(np.float32)

# Neighbouring branches make the same mistakes, so each counts for less than an independent witness would. This
# exponent and the next log weight were set by cross-validation.
_TEMPERING = 0.55
_EXPECTED_STEM = 2.0  # for a stem of a segment or subsegment that would otherwise have none
_ENSEMBLE_SHARPENING = 0.85  # the temperature is fitted to single networks, and averaging them softens them again
_INVALID = 1e-7  # the weight left to an invalid labelling; zero would lose the sums in rounding
_UNDERFLOW = -200.0  # a log probability


def probabilities(networks: Sequence[Weights], temperature: float, tree: Tree) -> Floats:
    """(B, territories) each branch's own probabilities, for a tree in atlas space."""
    chords = Chords.of(tree)
    features = territory_features(chords)[None]
    scores = [predict(weights, features, chords.kinship)[0] @ POOLING.T for weights in networks]
    if len(networks) > 1:
        temperature *= _ENSEMBLE_SHARPENING
    return softmax(np.array(scores, dtype=float) / temperature).mean(axis=0)


def restricted(probabilities: Floats, allowed: Flags) -> Floats:
    """Given that each branch is one of the `allowed` territories."""
    kept = (probabilities + 1e-30) * allowed
    return kept / kept.sum(axis=1, keepdims=True)


def posterior(tree: Tree, probabilities: Floats) -> Floats:
    """(B, territories) the marginals, given each branch's own probabilities.

    Nearly everyone has every segment and subsegment. So a first pass finds those that are likely to be left out, and
    a second favours giving them a stem. Only a branch that is surely in their lobe and might be them gains by that, or
    it would invent what was resected.
    """
    potentials = _TEMPERING * np.log(probabilities + _FLOOR)
    holds = WITHIN[:, SEGMENT_OF >= 0]
    stem_counts = 1 - tree.child_counts  # summed over the branches in a territory, this counts its stems
    lacking = (1 - stem_counts @ marginals(tree, potentials) @ holds).clip(0, 1)
    in_lobe = probabilities @ SAME_LOBE[:, SEGMENT_OF >= 0] >= SURE
    gains = _EXPECTED_STEM * np.sqrt(lacking) * (in_lobe & (probabilities @ holds > 1 - SURE))
    np.subtract.at(gains, tree.parents[1:], gains[1:].copy())  # a child is no stem if its parent is in there too
    return marginals(tree, potentials + gains @ holds.T)


def marginals(tree: Tree, potentials: Floats) -> Floats:
    """(B, territories) the probability that a branch has a territory, summed over all valid labellings.

    `potentials` (B, territories) are what each choice adds to a labelling's log probability.
    """
    within = WITHIN.astype(float)
    # Upwards: `inside` weighs a subtree's labellings by its top's territory, and `held` by any that holds that.
    log_children = np.zeros_like(potentials)
    inside, held, one_part, valid = (np.empty_like(potentials) for _ in range(4))
    for level in reversed(tree.levels):
        below, forks = log_children[level], tree.child_counts[level, None] > 1
        one_part[level] = forks * (1 - _INVALID) * np.exp(np.where(WHOLE_OF < 0, -np.inf, below - below[:, WHOLE_OF]))
        valid[level] = (1 - one_part[level] @ IS_PART).clip(min=_INVALID)  # not all children are in one part
        logs = potentials[level] + below + np.log(valid[level])
        inside[level] = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(min=_UNDERFLOW))
        held[level] = inside[level] @ within
        if level[0]:
            np.add.at(log_children, tree.parents[level], np.log(held[level]))

    # Downwards: a child is any territory within its parent's, less the cases where all its siblings share its part.
    result = inside / inside.sum(axis=1, keepdims=True)
    for level in tree.levels[1:]:
        parents = tree.parents[level]
        above = result[parents] / valid[parents]
        outside = (above - above[:, WHOLE_OF] * one_part[parents]) / held[level]
        result[level] = (inside[level] * (outside @ within.T)).clip(min=0)
    return result


def best_labelling(tree: Tree, gains: Floats) -> Indices:
    """(B,) the territories, each within its parent's, with the greatest sum of `gains` (B, territories)."""
    best = gains.copy()
    for level in tree.levels[:0:-1]:
        np.add.at(best, tree.parents[level], np.where(WITHIN.T, best[level, None], -np.inf).max(axis=2))
    territories = best.argmax(axis=1)
    for level in tree.levels[1:]:
        territories[level] = np.where(WITHIN.T[territories[tree.parents[level]]], best[level], -np.inf).argmax(axis=1)
    return territories


def label_tree(tree: Tree, marginals: Floats, costs: Floats) -> dict[int, str]:
    """Each tip's territory, in the labelling that is expected to get the most branches right.

    `costs` (B, territories) are for what a user has ruled out.
    """
    territories = best_labelling(tree, marginals @ SAME_SEGMENT + 0.5 * marginals - costs)
    return {tip: CODES[territories[tip]] for tip in np.flatnonzero(tree.child_counts == 0).tolist()}


def stem_probabilities(tree: Tree, marginals: Floats, branches: Indices, territories: Indices) -> tuple[Floats, Floats]:
    """For pairs of a branch and a territory: the probability that it is a stem of it, and that it is the main one.

    A stem lies in the territory and its parent does not. Other subtrees' stems are taken to be independent of it.
    """
    inside = marginals @ WITHIN[:, territories]
    is_stem = (inside - np.vstack([np.zeros(len(branches)), inside[tree.parents[1:]]])).clip(0, 1)  # (B, pairs)
    reach = tree.sum_over_subtrees(tree.lengths)
    above = tree.sum_over_subtrees(np.arange(len(tree))[:, None] == branches)
    rivals = (reach[:, None] > reach[branches]) & ~above
    own = is_stem[branches, np.arange(len(branches))]
    return own, own * (1 - is_stem * rivals).prod(axis=0)
