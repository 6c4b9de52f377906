"""The hierarchical geodesic labelling of Feragen et al., as published: their Algorithms 1 to 3.

Their RLL and LLB are the basal trunks, here RBT and LBT.
"""

from collections.abc import Mapping

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices
from airwaytree.labeling.shapes import Spanner
from airwaytree.labeling.territories import WITHIN, territory_of
from airwaytree.tree import Tree
from airwaytree.treespace import pairwise_distances

# Algorithm 3, lines 3 to 11: the root label r, the leaf labels X, and the generations g that are searched.
STEPS = {
    "Trachea": (("LMB", "RMB"), 3),
    "RMB": (("RUL", "BI"), 2),
    "LMB": (("LB6", "LBT", "LUL"), 2),
    "RUL": (("RB1", "RB2", "RB3"), 2),
    "BI": (("RB4", "RB5", "RBT", "RB6"), 2),
    "LBT": (("LB7", "LB8", "LB9", "LB10"), 2),
    "LUL": (("LB1", "LB2", "LB3", "Lingula"), 3),
    "RBT": (("RB7", "RB8", "RB9", "RB10"), 3),
    "Lingula": (("LB4", "LB5"), 2),
}
REFERENCE_HEIGHT_CM = 170.0

_MOST_CANDIDATES = 20  # three generations hold 14 branches; only many-way forks make more
_PAIRS_AT_ONCE = 200_000  # of labellings and atlas trees, to bound memory


def height_scale(height_cm: float | None) -> float:
    """The paper's one normalisation. A person whose height is not known counts as being of the reference height."""
    return REFERENCE_HEIGHT_CM / (height_cm or REFERENCE_HEIGHT_CM)


def label_tree(tree: Tree, atlas: Mapping[str, Floats], ruled_out: Flags) -> dict[int, str]:
    """Algorithm 3: from the trachea down, divide each labelled subtree among the next labels.

    `atlas` has each step's leaf-labelled trees, and `ruled_out` (B, territories) what a user's pins forbid.
    Returns the label of the top branch of each subtree that was not divided further.
    """
    spanner = Spanner(tree)
    labels = {0: "Trachea"}
    for root, (leaves, generations) in STEPS.items():
        tops = [branch for branch, label in labels.items() if label == root]
        stems = label_step(spanner, tops, leaves, generations, atlas[root], ruled_out) if root in atlas else {}
        if stems:
            labels = {branch: label for branch, label in labels.items() if label != root} | stems
        if stems and root == "RMB":  # line 6: there may be no one RUL bronchus, so all that is not BI is searched
            labels |= dict.fromkeys(_side_branches(spanner, tops, list(stems)), "RUL")
    return labels


def label_step(
    spanner: Spanner, tops: list[int], leaves: tuple[str, ...], generations: int, atlas: Floats, ruled_out: Flags
) -> dict[int, str]:
    """Algorithm 2: the branch for each leaf label, within some generations of `tops`. Empty if they do not all fit."""
    region = spanner.above[:, tops].any(axis=1)
    depths = spanner.above[:, region].sum(axis=1) - 1
    near = np.flatnonzero(region & (depths <= generations))
    candidates = near[np.argsort(depths[near], kind="stable")][:_MOST_CANDIDATES]
    labellings = _admissible(spanner.above, candidates, len(leaves))
    if not len(labellings):
        return {}
    stems = nearest_labelling(spanner, _obeying_pins(spanner, labellings, leaves, ruled_out), atlas)
    # Backtracing: each label moves up to the highest branch that leads to no other label.
    own = region & (spanner.above[stems].sum(axis=0) == 1)
    return {int((own & spanner.above[stem]).argmax()): leaf for stem, leaf in zip(stems, leaves, strict=True)}


def nearest_labelling(spanner: Spanner, labellings: Indices, atlas: Floats) -> Indices:
    """Algorithm 1: of (labellings, leaves), the one whose spanned tree has the least summed geodesic distance."""
    batches = np.array_split(labellings, min(len(labellings), 1 + len(labellings) * len(atlas) // _PAIRS_AT_ONCE))
    sums = [pairwise_distances(spanner.shapes(batch), atlas).sum(axis=1) for batch in batches]
    return labellings[np.concatenate(sums).argmin()]


def _admissible(above: Flags, candidates: Indices, leaves: int) -> Indices:
    """(labellings, leaves) every choice of a candidate for each leaf in which none is, or lies under, another."""
    related = above | above.T
    labellings = np.empty((1, 0), dtype=np.intp)
    for _ in range(leaves):
        rows, columns = np.nonzero(~related[labellings[:, :, None], candidates].any(axis=1))
        labellings = np.column_stack([labellings[rows], candidates[columns]])
    return labellings


def _obeying_pins(spanner: Spanner, labellings: Indices, leaves: tuple[str, ...], ruled_out: Flags) -> Indices:
    """Those that put the fewest branches where a pin forbids them. The paper has no pins."""
    forbidden = ~(~ruled_out @ WITHIN[:, [territory_of(leaf) for leaf in leaves]])
    faults = (spanner.above.T @ forbidden.astype(float))[labellings, np.arange(len(leaves))].sum(axis=1)
    return labellings[faults == faults.min()]


def _side_branches(spanner: Spanner, tops: list[int], stems: list[int]) -> list[int]:
    """The branches that leave the paths from `tops` to `stems`."""
    tree = spanner.tree
    trunk = {branch for stem in stems for branch in tree.path_to(stem)[:-1] if spanner.above[branch, tops].any()}
    return [child for branch in trunk for child in tree.children[branch] if child not in trunk and child not in stems]
