"""Finding the top of the trachea from calibre and topology. A header's up can be wrong, so it only breaks ties."""

from itertools import pairwise, permutations

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.centerline.skeleton import Skeleton, without_end_caps

BOX_MM = 12.0
TUBE_RADII = 3.0  # a branch this long is a tube, and not a path across a blob
WIDEST_TRACHEA = 1.4  # times the widest tube, which is a main bronchus if the trachea is cut short
RAGGED_RADII = 2.2  # what stays this close to the trachea's axis is part of the trachea
TIED = 3.0  # scores within this factor are a tie; in a whole tree the trachea leads by ten times or more


def find_root(skeleton: Skeleton, near: Vectors | None) -> int:
    """The cell at the tree's one wide, unbranched end, or at the end that a point lies on the way to."""
    skeleton = without_end_caps(
        Skeleton.from_links(skeleton.cells, skeleton.nodes, skeleton.parents, _middle(skeleton))
    )
    tree = skeleton.tree
    eligible = tree.child_counts == 0
    if near is not None:
        eligible &= tree.subtree(skeleton.branches[np.linalg.norm(tree.points - near, axis=1).argmin()])
    above_middle = (tree.ends - tree.starts[0]) @ skeleton.cells.lumen.to_ras[2, :3] > skeleton.radii[0]
    scores = _trunk_scores(skeleton) * np.where(above_middle, TIED, 1)
    return int(skeleton.nodes[skeleton.lasts[np.where(eligible, scores, -1).argmax()]])


def with_plain_trunk(skeleton: Skeleton) -> Skeleton:
    """Drop the false branches of a trachea whose top is ragged or holed, which would shift every generation."""
    tree = skeleton.tree
    sizes = tree.sum_over_subtrees(np.diff(tree.offsets))
    trunk = [0]
    while tree.children[trunk[-1]]:
        trunk.append(max(tree.children[trunk[-1]], key=sizes.__getitem__))
    nodes = np.flatnonzero(np.isin(skeleton.branches, trunk))
    radius, axis = skeleton.radii[nodes].max(), tree.points[nodes]
    last_wide = nodes[skeleton.radii[nodes] >= 0.75 * radius][-1]
    dropped = np.zeros(len(skeleton.nodes), dtype=bool)
    for branch, onward in pairwise(trunk):
        fork = skeleton.lasts[branch]
        stays_wide = fork < last_wide and np.linalg.norm(tree.ends[branch] - tree.points[last_wide]) > 2 * radius
        if not stays_wide and np.linalg.norm(tree.ends[branch] - tree.starts[0]) > radius:
            break
        sides = [side for side in tree.children[branch] if side != onward]
        for side, first in zip(sides, skeleton.firsts[sides], strict=True):
            reach = np.linalg.norm(tree.points[first : first + sizes[side], None] - axis, axis=2).min(axis=1).max()
            dropped[first] = fork == 0 or reach < RAGGED_RADII * radius
        if sizes[sides] @ ~dropped[skeleton.firsts[sides]] > sizes[onward] / 5:  # the carina
            break
    return skeleton.without(dropped) if dropped.any() else skeleton


def _spread(skeleton: Skeleton) -> Floats:
    """Each branch's share of the space that the tree reaches. A tangle of false branches counts only for its size."""
    boxes = (skeleton.tree.points // BOX_MM).astype(np.intp) @ [1, 1 << 20, 1 << 40]
    _, which, counts = np.unique(boxes, return_inverse=True, return_counts=True)
    return np.bincount(skeleton.branches, 1 / counts[which]) / len(counts)


def _middle(skeleton: Skeleton) -> int:
    """The fork that divides the tree most evenly, or without a fork the middle of the tube."""
    tree = skeleton.tree
    is_fork = tree.child_counts > 1
    is_fork[0] = tree.child_counts[0] > 1 + (skeleton.lasts[0] == 0)
    if not is_fork.any():
        return len(skeleton.nodes) // 2
    spread = _spread(skeleton)
    below = tree.sum_over_subtrees(spread)
    largest_part = 1 - below + spread
    np.maximum.at(largest_part, tree.parents[1:], below[1:])
    return int(skeleton.lasts[np.where(is_fork, largest_part, 2).argmin()])


def _trunk_scores(skeleton: Skeleton) -> Floats:
    """For each leaf, calibre summed along the way out to it, discounted where much of the tree lies further on.

    A leak scores little: it lies behind a neck, and is much wider than any of the tree's tubes. A narrowed trachea
    lies behind a neck too, but is long and of the right width.
    """
    tree, radii = skeleton.tree, skeleton.radii
    spread = _spread(skeleton)
    beyond = tree.sum_over_subtrees(spread) - spread
    middles = radii[(skeleton.firsts + skeleton.lasts) // 2]
    tubes = middles[tree.lengths >= TUBE_RADII * middles]
    widest = WIDEST_TRACHEA * (tubes.max() if tubes.max(initial=0) >= radii[0] / 3 else radii[0])
    necks = radii.tolist()
    for node, parent in enumerate(skeleton.parents[1:].tolist(), start=1):
        necks[node] = min(necks[node], necks[parent])
    steps = np.linalg.norm(tree.points - tree.points[skeleton.parents.clip(min=0)], axis=1)
    calibres = np.bincount(skeleton.branches, np.minimum(radii, widest**2 / radii) ** 6 * np.square(necks) * steps)
    return tree.sum_from_root(calibres * (1 - beyond) ** 4 * _straightness(skeleton) ** 2)


def _straightness(skeleton: Skeleton) -> Floats:
    """From 0 to 2: how far each branch points away from the others at its fork. A parent does, and siblings do not."""
    tree = skeleton.tree
    outward = unit(tree.ends - tree.ends[tree.parents])
    radii = skeleton.radii[(skeleton.firsts + skeleton.lasts) // 2]
    first, second = (
        np.array([pair for children in tree.children for pair in permutations(children, 2)], np.intp).reshape(-1, 2).T
    )
    inner = np.flatnonzero(tree.parents > 0)
    branches, arms = np.append(first, inner), np.append(second, tree.parents[inner])
    cosines = np.einsum("ij,ij->i", outward[branches], np.vstack([outward[second], -outward[tree.parents[inner]]]))
    closest = np.full(len(tree), -1.0)
    np.maximum.at(closest, branches, cosines * (radii[arms] / radii[branches]).clip(max=1) ** 2)  # twigs say little
    return 1 - closest
