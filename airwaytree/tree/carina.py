"""Finding the carina by anatomy. It is not always the first fork, and with one lung it may be no fork at all.

The lungs lie side by side across the trachea's axis, whereas lobes, and a tracheal bronchus and the rest of the tree,
lie one above the other. Only angles and ratios are used, so neither the subject's size nor the header has a say.
The ranges quoted are of 128 adult trees, whole and with either lung removed.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit

if TYPE_CHECKING:
    from airwaytree.tree.tree import Tree

SIDE_BY_SIDE = 0.55  # |cosine| of the trachea with the line between two sides: lungs up to 0.4, lobes from 0.6
OPPOSITE = -0.3  # cosine between two sides, seen along the trachea: lungs -1 to -0.4, lobes typically 0.8
LEAST_SHARE = 0.08  # of the tree's length; a side with less is a stump or a small bronchus, and no lobe
TRACHEAL_CALIBRE = 0.8  # of the trachea's radius just above a carina: 0.8 to 1.4, and above a lobar fork 0.4 to 0.9
STUMP_CALIBRE = 0.4  # of the trachea's radius; a main bronchus has 0.6 to 0.9
MAIN_CALIBRE = 0.55
MAIN_STEM = 0.5  # of the way to its lung's centre, the longer main bronchus runs unbranched: 0.55 to 1.2
MAIN_BRONCHUS_LENGTHS = (0.9, 5.0)  # in tracheal diameters
LEAST_BEND = 0.45  # turn in radians plus narrowing as a log ratio
_MOST_FORKS = 12  # bounds the time; a ragged trachea has fewer
_SAMPLES = 200


class _Fork(NamedTuple):
    """A fork on the trunk, which is the path that always takes the larger side."""

    branch: int
    side_by_side: bool
    opposite: bool
    share: float  # of the smaller side
    side_calibre: float  # its radius over the trunk's above, NaN if unknown
    calibre: float  # the trunk's last radius over its median
    stems: tuple[float, float]  # how far the larger and the smaller side run before they divide
    reach: float  # to the further side's centre

    @property
    def parts_lungs(self) -> bool:
        return self.side_by_side and self.opposite and self.share >= LEAST_SHARE


def find_carina(tree: "Tree") -> tuple[int, int | None]:
    """The branch that holds the carina and, unless that is at its end, the point. The first fork if nothing tells."""
    forks = _trunk_forks(tree)
    if not forks:
        return int(np.argmin(tree.child_counts)), None
    for number, fork in enumerate(forks):
        if fork.parts_lungs and (number == 0 or _is_still_trachea(fork, forks[:number])):
            return fork.branch, None

    lobar = next((fork for fork in forks if fork.share >= LEAST_SHARE), forks[0])
    above = forks[: forks.index(lobar) + 1]
    for fork in above:
        if fork.opposite and not fork.side_calibre < STUMP_CALIBRE:
            return fork.branch, None
    points, along = _path_points(tree, lobar.branch)
    bend, width = _bend(tree, points, along)
    if bend is None:
        return forks[0].branch, None
    # What is left of a blocked bronchus, or another program's node, marks the carina better than the bend does.
    nodes = np.array(tree.path_to(lobar.branch)[:-1], dtype=np.intp)
    distances = np.linalg.norm(tree.ends[nodes] - tree.points[bend], axis=1)
    if (distances < width / 4).any():
        return int(nodes[distances.argmin()]), None
    return int(tree.point_branches[bend]), bend


def with_carina(tree: "Tree") -> tuple["Tree", Indices]:
    """The tree with `known_carina` set, and each old branch's new index.

    A branch that runs through the carina is split there. Its distal part, the main bronchus, gets a new id.
    """
    index = np.arange(len(tree))
    if tree.known_carina is not None:
        return tree, index
    branch, point = find_carina(tree)
    if point is None:
        return replace(tree, known_carina=branch), index
    twice = np.insert(np.arange(len(tree.points)), point, point)
    parents = np.insert(tree.parents + (tree.parents >= branch), branch + 1, branch)
    split = replace(
        tree,
        parents=parents,
        offsets=np.insert(tree.offsets + (tree.offsets > point), branch + 1, point + 1),
        points=tree.points[twice],
        radii=tree.radii[twice],
        ids=np.insert(tree.ids, branch + 1, tree.ids.max() + 1),
        bridged=tree.bridged[twice],
        leaked=np.insert(tree.leaked, branch, tree.leaked[branch]),
        sections=None if tree.sections is None else tree.sections[twice],
        known_carina=branch,
    )
    return split, index + (index > branch)


def _is_still_trachea(fork: _Fork, above: list[_Fork]) -> bool:
    """The fork has a trachea's calibre and a long main bronchus, and nothing like one leaves above it."""
    stem = max(fork.stems)
    minor = all(other.stems[1] < stem / 2 or other.side_calibre < MAIN_CALIBRE for other in above)
    return minor and stem >= MAIN_STEM * fork.reach and not fork.calibre < TRACHEAL_CALIBRE  # unknown radii pass


def _trunk_forks(tree: "Tree") -> list[_Fork]:
    lengths = tree.lengths * np.where(tree.leaked, 1e-3, 1) + 1e-9
    moments = tree.sum_over_subtrees(np.column_stack([(tree.starts + tree.ends) / 2 * lengths[:, None], lengths]))
    sizes, centres = moments[:, 3], moments[:, :3] / moments[:, 3:]
    forks: list[_Fork] = []
    branch = 0
    while (children := sorted(tree.children[branch], key=lambda child: -sizes[child])) and len(forks) < _MOST_FORKS:
        if len(children) > 1:
            points, along = _path_points(tree, branch)
            radii = np.interp(np.linspace(0, along[-1], _SAMPLES), along, tree.radii[points])
            radius = np.median(radii)
            axis, offsets = unit(tree.ends[branch] - tree.starts[0]), centres[children[:2]] - tree.ends[branch]
            across = unit(offsets - np.outer(offsets @ axis, axis))
            fork = _Fork(
                branch,
                side_by_side=abs(float(unit(offsets[0] - offsets[1]) @ axis)) < SIDE_BY_SIDE,
                opposite=across[0] @ across[1] < OPPOSITE,
                share=sizes[children[1]] / sizes[0],
                side_calibre=tree.mean_radii[children[1]] / radius,
                calibre=radii[-_SAMPLES // 20 :].mean() / radius,
                stems=(_stem_length(tree, children[0], sizes), _stem_length(tree, children[1], sizes)),
                reach=np.linalg.norm(offsets, axis=1).max(),
            )
            forks.append(fork)
        branch = children[0]
    return forks


def _stem_length(tree: "Tree", branch: int, sizes: Floats) -> float:
    """How far a branch runs before it really divides: past only children and twigs."""
    length = tree.lengths[branch]
    while children := tree.children[branch]:
        branch = max(children, key=sizes.__getitem__)
        if sizes[branch] < (1 - LEAST_SHARE) * sizes[children].sum():
            break
        length += tree.lengths[branch]
    return float(length)


def _path_points(tree: "Tree", last: int) -> tuple[Indices, Floats]:
    """The points from the root to this branch's end, and the distance of each along the way."""
    points = np.concatenate([np.arange(*tree.offsets[branch : branch + 2]) for branch in tree.path_to(last)])
    return points, np.append(0, np.cumsum(np.linalg.norm(np.diff(tree.points[points], axis=0), axis=1)))


def _bend(tree: "Tree", points: Indices, along: Floats) -> tuple[int | None, float]:
    """The point where a trachea turns and narrows into one main bronchus, if there is one; and the trachea's width."""
    known = np.isfinite(tree.radii[points]).all()
    radii = tree.radii[points] if known else np.full(len(points), along[-1] / 18)  # the two are some 9 widths long
    width = 2 * float(np.median(np.interp(np.linspace(0, along[-1] / 2, _SAMPLES), along, radii)))
    shortest, longest = (width * length for length in MAIN_BRONCHUS_LENGTHS)
    candidates = np.flatnonzero((along > max(1.5 * width, along[-1] - longest)) & (along <= along[-1] - shortest))
    if not len(candidates):
        return None, width

    def window(values: Floats, start: float, stop: float) -> Floats:
        return np.interp(along[candidates, None] + width * np.linspace(start, stop, 9), along, values)

    def direction(start: float, stop: float) -> Vectors:
        return unit(np.column_stack([window(x, start, stop) @ np.linspace(-1, 1, 9) for x in tree.points[points].T]))

    turns = np.arccos(np.einsum("ij,ij->i", direction(-1.5, 0), direction(0, 1.5)).clip(-1, 1))
    narrowing = np.log(window(radii, -1, 0).mean(axis=1) / window(radii, 0.3, 1.3).mean(axis=1))
    scores = np.where(narrowing > 0, turns + narrowing, 0) if known else turns
    return (int(points[candidates[scores.argmax()]]) if scores.max() >= LEAST_BEND else None), width
