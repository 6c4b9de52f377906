"""What the networks are told of each branch: where it lies, and above all where its subtree goes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors, unit
from airwaytree.tree import Tree

if TYPE_CHECKING:
    from scipy.sparse import csr_array

POSE_INPUTS, TERRITORY_INPUTS, CALIBRE_INPUTS = 26, 81, 4
KINSHIP_STEPS = 6  # relatives that are further apart than this count alike

POSE_BRANCHES = 63  # five generations, which is all that the pose network sees
_DEPTH_DISCOUNT = 0.75  # about how much shorter each generation's branches are
_LUNG_CENTRE = np.array([42.0, 0, 0])  # mm, in atlas space
_ROOT_MM = 30  # how much trachea a scan holds says nothing about anatomy
# Shares of a lung, from about a segment to all of it. A branch is placed within its nearest ancestor of each size.
_CONTEXTS = (0.04, 0.09, 0.18, 0.35, 0.95)


@dataclass(frozen=True, eq=False)
class Chords:
    """A tree as the networks see it: each branch is the straight line between its ends.

    Labelled trees are often no more than that. Unlike a `Tree`, it is cheap to prune and bend, as training does often.
    """

    parents: Indices  # (B,) parents first, as in a tree
    ends: Vectors  # (B, 3)
    top: Vectors  # (3,) where the root starts
    radii: Floats  # (B,) NaN where unknown

    @classmethod
    def of(cls, tree: Tree) -> "Chords":
        return cls(tree.parents, tree.ends, tree.starts[0], calibres(tree))

    def ordered(self) -> tuple["Chords", Indices]:
        """From branches in any order, with parents first, and which of them each new branch is."""
        order = np.argsort(self.depths, kind="stable")
        parents = np.append(np.argsort(order), -1)[self.parents[order]]
        return Chords(parents, self.ends[order], self.top, self.radii[order]), order

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def starts(self) -> Vectors:
        return np.vstack([self.top, self.ends[self.parents[1:]]])

    @cached_property
    def lengths(self) -> Floats:
        return np.linalg.norm(self.ends - self.starts, axis=1)

    @cached_property
    def child_counts(self) -> Indices:
        return np.bincount(self.parents[1:], minlength=len(self))

    @cached_property
    def ancestry(self) -> Indices:
        """(B, depth) each branch, its parent, its grandparent and so on, padded with -1."""
        above = np.append(self.parents, -1)
        columns = [np.arange(len(self))]
        while (parents := above[columns[-1]]).max() >= 0:
            columns.append(parents)
        return np.stack(columns, axis=1)

    @cached_property
    def depths(self) -> Indices:
        """(B,) how many branches lead to each, itself included."""
        return (self.ancestry >= 0).sum(axis=1)

    def subtree(self, branch: int) -> Flags:
        return (self.ancestry == branch).any(axis=1)

    @cached_property
    def above(self) -> "csr_array":
        """`above @ values` sums over each branch and its ancestors; `above.T @ values` over its subtree."""
        from scipy.sparse import csr_array

        known = self.ancestry >= 0
        rows = np.append(0, np.cumsum(self.depths))
        return csr_array((np.ones(rows[-1], np.float32), self.ancestry[known], rows), (len(self), len(self)))

    @cached_property
    def reach(self) -> Floats:
        """(B,) the total length of each branch's subtree."""
        return self.above.T @ self.lengths

    def moved(self, matrix: Floats, shift: Vectors | float = 0.0) -> "Chords":
        return replace(self, ends=self.ends @ matrix.T + shift, top=matrix @ self.top + shift)

    def only(self, keep: Flags) -> "Chords":
        """The `keep` branches, each hung from its nearest kept ancestor. The first kept one becomes the root."""
        kept = np.flatnonzero(keep)
        ancestors = np.column_stack([self.ancestry[kept, 1:], np.full(len(kept), -1)])
        nearest = ancestors[np.arange(len(kept)), np.append(keep, True)[ancestors].argmax(axis=1)]
        index = np.append(np.cumsum(keep) - 1, -1)
        return Chords(index[nearest], self.ends[kept], self.top, self.radii[kept])

    def pruned(self, keep: Flags) -> tuple["Chords", Flags]:
        """Without the subtrees of the branches not kept, and with each branch that this leaves one child joined to it.

        Also returns which branches remain: of a joined chain, the last.
        """
        keep = self.above @ np.append(False, ~keep[1:]) == 0  # the root always stays
        remains = keep & ((np.bincount(self.parents[1:], keep[1:], len(self)) != 1) | (self.child_counts == 1))
        return self.only(remains), remains

    def central(self) -> "Chords":
        return self.pruned(most_central(self.parents, self.reach, self.depths, POSE_BRANCHES))[0]

    @cached_property
    def kinship(self) -> Indices:
        """(B, B) how two branches are related: the steps from each up to their common ancestor, as one number."""
        above = self.above.toarray()
        steps = (above.sum(axis=1)[:, None] - above @ above.T).clip(max=KINSHIP_STEPS - 1).astype(np.uint8)
        return steps * KINSHIP_STEPS + steps.T


def calibres(tree: Tree) -> Floats:
    """(B,) each branch's mean radius, or that of its last fifth if it is narrower there and then forks.

    Where a lobe is missing, a main bronchus runs on into a lobar one as one branch. That narrow end gives it away, and
    is the radius that pruning leaves a joined branch in training.
    """
    last = (tree.arc >= 0.8 * tree.lengths[tree.point_branches]) | (tree.child_counts == 0)[tree.point_branches]
    ends = np.bincount(tree.point_branches, tree.radii * last) / np.bincount(tree.point_branches, last)
    return np.minimum(ends, tree.mean_radii)


def most_central(parents: Indices, reach: Floats, depths: Indices, count: int) -> Flags:
    """(B,) `count` branches, connected to the root: the children of the forks with large subtrees, or near the root.

    Nearness counts so that a poorly segmented lobe keeps its first forks.
    """
    rank = np.append(np.inf, (reach * _DEPTH_DISCOUNT**depths)[parents[1:]])
    return np.isin(np.arange(len(parents)), np.lexsort((-reach, -rank))[:count])


class Subtrees(NamedTuple):
    sizes: Floats  # (B,) mm
    centres: Vectors  # (B, 3)
    spreads: Vectors  # (B, 3) standard deviations
    on_right: Floats  # (B,) share of the subtree

    @classmethod
    def of(cls, chords: Chords) -> "Subtrees":
        weights = np.append(1e-2, chords.lengths[1:] + 1e-2)[:, None]
        on_right = (chords.starts + chords.ends)[:, :1] > 0
        sums = chords.above.T @ (weights * np.hstack([np.ones_like(weights), chords.ends, chords.ends**2, on_right]))
        means = sums / sums[:, :1]
        return cls(sums[:, 0], means[:, 1:4], np.sqrt((means[:, 4:7] - means[:, 1:4] ** 2).clip(min=0)), means[:, 7])


def pose_features(chords: Chords, axes: Floats) -> Floats:
    """(views, B, inputs) of the tree under each of `axes` (views, 3, 3), whatever its place and size."""
    subtrees = Subtrees.of(chords)
    centre = chords.ends.mean(axis=0)
    size = np.sqrt(np.mean((chords.ends - centre) ** 2)) + 1e-6
    spans = chords.ends - chords.starts
    starts = np.vstack([chords.ends[0] - unit(spans[0]) * size, chords.starts[1:]])
    places = [(points - centre) / size for points in (starts, chords.ends, subtrees.centres)]
    vectors = np.stack([*places, 1.5 * unit(spans), 1.5 * unit(subtrees.centres - starts)], axis=1)
    scalars = np.column_stack(
        [
            np.log(np.linalg.norm(chords.ends - starts, axis=1) / size + 0.05) + 1,
            np.log(subtrees.sizes / subtrees.sizes[0]) / 2 + 1.5,
            np.full(len(chords), np.log(len(chords)) - 3.5),
            *_topology(chords),
            *_calibre(chords, size / 10),
        ]
    )
    turned = np.einsum("vij,bfj->vbfi", axes, vectors).reshape(len(axes), len(chords), -1)
    return np.concatenate([turned, np.broadcast_to(scalars, (len(axes), *scalars.shape))], axis=-1)


def territory_features(chords: Chords) -> Floats:
    """(B, inputs) of a tree in atlas space. The left lung is mirrored, so that both lungs train the same weights."""
    sizes, centres, spreads, on_right = Subtrees.of(chords)
    spreads = np.hypot(spreads, 3)
    rows, ancestry = np.arange(len(chords)), chords.ancestry
    one_sided = np.append(np.abs(on_right - 0.5) > 0.4, False)[ancestry]
    lungs = ancestry[rows, (one_sided * np.arange(ancestry.shape[1])).argmax(axis=1)]  # the highest such ancestor
    sides = np.where(on_right[lungs] > 0.5, 1.0, -1.0)
    mirror = np.column_stack([sides, np.ones((len(chords), 2))])

    def place(points: Vectors) -> Vectors:
        return (points * mirror - _LUNG_CENTRE) / 25

    def heading(vectors: Vectors) -> Vectors:
        return 1.5 * unit(vectors) * mirror

    spans = chords.ends - chords.starts
    spans[0] = unit(spans[0]) * min(chords.lengths[0], _ROOT_MM)
    starts, lengths = chords.ends - spans, np.linalg.norm(spans, axis=1)
    columns = [
        *map(place, (starts, chords.ends, centres)),
        *map(heading, (spans, centres - starts)),
        (centres - starts) * mirror / 20,
        np.log(spreads / 7),
        sides,
        np.log(lengths + 1) - 2.3,
        (np.log(sizes / sizes[lungs] + 1e-3) + 4) / 1.5,
        np.log(sizes / sizes[chords.parents.clip(min=0)] + 1e-3) + 0.8,
        np.log(sizes[lungs] / 1200 + 1e-2),
        chords.above @ np.append(0, lengths[1:]) / 40 - 2.5,
        np.log(chords.above.T @ (chords.child_counts == 0)) / 1.5 - 0.5,
        *_topology(chords),
    ]
    shares = np.append(sizes, 0)[ancestry] / sizes[lungs, None]
    for share in _CONTEXTS:
        context = ancestry[rows, (shares >= share).argmax(axis=1)]
        columns += [
            (centres - centres[context]) / spreads[context] * mirror,
            heading(centres - chords.ends[context]),
            place(chords.ends[context]),
        ]
    return np.column_stack([*columns, *_calibre(chords, 2.0)])


def _topology(chords: Chords) -> list[np.ndarray]:
    depths = chords.depths
    return [depths / 3 - 2.5, depths == 1, chords.child_counts == 0, chords.child_counts > 2]


def _calibre(chords: Chords, usual_radius: float) -> list[np.ndarray]:
    """It tells a stump from a twig, and a lobar bronchus from the segmental one in whose place it now lies."""
    logs = np.log(chords.radii.clip(min=0.05 * usual_radius) / usual_radius)
    widest = np.fmax.reduce(logs)
    columns = [2 * logs, 2 * (logs - widest) + 2.5, 3 * (logs - logs[chords.parents.clip(min=0)]) + 0.8]
    return [*np.nan_to_num(columns), np.isnan(logs)]
