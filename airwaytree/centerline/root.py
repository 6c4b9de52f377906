"""Finding where air enters the tree, from its shape alone. A header's up can be wrong, so it has no say."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.centerline.inlets import possible_inlets
from airwaytree.centerline.rays import cast
from airwaytree.centerline.skeleton import Skeleton, without_end_caps

BOX_MM = 12.0
TUBE_RADII = 3.0  # a branch this long is a tube, and not a path across a blob
WIDEST_TRACHEA = 1.4  # times the widest tube, which is a main bronchus if the trachea is cut short
CENTRAL_SHARE = 0.1  # of the tree lies beyond a central fork: about half a lobe
CLEARLY_STRAIGHTER = 0.5  # in the measure of `inlets`, one turn of 60 degrees


class Root(NamedTuple):
    cell: int
    tops_trunk: bool  # it is the end of a long, wide tube, so whatever lies past it is no bronchus


def find_root(skeleton: Skeleton, near: Vectors | None) -> Root:
    """The cell at the top of the trachea or, in a mask without one, on the face where its stem was cut off.

    With a point, it is an end that the point lies on the way to, or a cut at that point.
    """
    skeleton = without_end_caps(
        Skeleton.from_links(skeleton.cells, skeleton.nodes, skeleton.parents, _middle(skeleton))
    )
    tree, spread = skeleton.tree, _spread(skeleton)
    beyond = tree.sum_over_subtrees(spread) - spread
    eligible = tree.child_counts == 0
    if near is not None:
        eligible &= tree.subtree(skeleton.branches[np.linalg.norm(tree.points - near, axis=1).argmin()])
    scores = np.where(eligible, _trunk_scores(skeleton, beyond), -1)
    leaf = scores.argmax()
    end = Root(int(skeleton.nodes[skeleton.lasts[leaf]]), scores[leaf] >= TUBE_RADII)
    if near is None and end.tops_trunk:
        return end

    # No end is plainly a trachea, so it is the way that the branches point that tells.
    nodes, outward, turning = possible_inlets(skeleton)
    if near is None:
        allowed = beyond[tree.parents[skeleton.branches[nodes]].clip(min=0)] >= CENTRAL_SHARE
    else:
        distances = np.where(np.isfinite(turning), np.linalg.norm(tree.points[nodes] - near, axis=1), np.inf)
        allowed = distances <= distances.min() + skeleton.radii[nodes]
    best = np.where(allowed, turning, np.inf).argmin()
    if not allowed[best] or turning[best] > turning[leaf] - CLEARLY_STRAIGHTER:
        return end
    return Root(_cell_at_wall(skeleton, nodes[best], outward[best]), tops_trunk=False)


def _cell_at_wall(skeleton: Skeleton, node: int, outward: Vectors) -> int:
    """Where a ray from a node meets the wall. Starting there gives the tree the stub that is left of its stem."""
    cells = skeleton.cells
    if not outward.any():
        return int(skeleton.nodes[node])
    (voxel,) = cast(cells.lumen, skeleton.tree.points[[node]], outward[None], np.array([np.inf]))[1]
    return int(cells.of_voxel[voxel] if voxel >= 0 else skeleton.nodes[node])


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


def _trunk_scores(skeleton: Skeleton, beyond: Floats) -> Floats:
    """For each leaf, how much trunk lies on the way out to it, as a length of the widest airway in its own radii.

    Narrower stretches count far less, and so do those with much of the tree `beyond` them. A leak scores little: it
    lies behind a neck, and is much wider than any of the tree's tubes. A narrowed trachea lies behind a neck too, but
    is long and of the right width.
    """
    tree, radii = skeleton.tree, skeleton.radii
    middles = skeleton.middle_radii
    tubes = middles[tree.lengths >= TUBE_RADII * middles]
    widest = WIDEST_TRACHEA * (tubes.max() if tubes.max(initial=0) >= radii[0] / 3 else radii[0])
    necks = radii.tolist()
    for node, parent in enumerate(skeleton.parents[1:].tolist(), start=1):
        necks[node] = min(necks[node], necks[parent])
    steps = np.linalg.norm(tree.points - tree.points[skeleton.parents.clip(min=0)], axis=1)
    calibres = np.minimum(radii, widest**2 / radii) ** (3 / 4) * np.array(necks) ** (1 / 4)
    trunk = np.bincount(skeleton.branches, (calibres / calibres.max()) ** 8 * steps / calibres.max())
    return tree.sum_from_root(trunk * (1 - beyond) ** 4 * _straightness(skeleton) ** 2)


def _straightness(skeleton: Skeleton) -> Floats:
    """From 0 to 2: how far each branch points away from the others at its fork. A parent does, and siblings do not."""
    tree = skeleton.tree
    outward = unit(skeleton.chords)
    radii = skeleton.middle_radii
    first, second = (
        np.array([pair for children in tree.children for pair in permutations(children, 2)], np.intp).reshape(-1, 2).T
    )
    inner = np.flatnonzero(tree.parents > 0)
    branches, arms = np.append(first, inner), np.append(second, tree.parents[inner])
    cosines = np.einsum("ij,ij->i", outward[branches], np.vstack([outward[second], -outward[tree.parents[inner]]]))
    closest = np.full(len(tree), -1.0)
    np.maximum.at(closest, branches, cosines * (radii[arms] / radii[branches]).clip(max=1) ** 2)  # twigs say little
    return 1 - closest
