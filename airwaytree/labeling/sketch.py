"""A tree reduced to straight branches, which is all that the networks see of it.

Labelled trees are often no more than that, so a curved tree and a straight one look the same to the labeller.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.tree import Tree

if TYPE_CHECKING:
    from scipy.sparse import csr_array

KINSHIP_STEPS = 6
_DEPTH_DISCOUNT = 0.75


@dataclass(frozen=True, eq=False)
class Sketch:
    parents: Indices  # (B,) parents first, as in a tree
    ends: Vectors  # (B, 3)
    top: Vectors  # (3,) where the root starts

    @classmethod
    def of(cls, tree: Tree) -> "Sketch":
        return cls(tree.parents, tree.ends, tree.starts[0])

    @classmethod
    def ordered(cls, parents: Indices, ends: Vectors, top: Vectors) -> tuple["Sketch", Indices]:
        """From branches in any order, and which of them each branch of the sketch is."""
        order = np.argsort(cls(parents, ends, top).depths, kind="stable")
        return cls(np.append(np.argsort(order), -1)[parents[order]], ends[order], top), order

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

    def moved(self, matrix: Floats, shift: Vectors | float = 0.0) -> "Sketch":
        return replace(self, ends=self.ends @ matrix.T + shift, top=matrix @ self.top + shift)

    def only(self, keep: Flags) -> "Sketch":
        """The `keep` branches, each hung from its nearest kept ancestor. The first kept one becomes the root."""
        kept = np.flatnonzero(keep)
        ancestors = np.column_stack([self.ancestry[kept, 1:], np.full(len(kept), -1)])
        nearest = ancestors[np.arange(len(kept)), np.append(keep, True)[ancestors].argmax(axis=1)]
        index = np.append(np.cumsum(keep) - 1, -1)
        return Sketch(index[nearest], self.ends[kept], self.top)

    def pruned(self, keep: Flags) -> tuple["Sketch", Flags]:
        """Without the subtrees of the branches not kept, and with only children joined to their parents.

        Also returns which branches remain: of a joined chain, the last.
        """
        keep = self.above @ np.append(False, ~keep[1:]) == 0  # the root always stays
        remains = keep & (np.bincount(self.parents[1:], keep[1:], len(self)) != 1)
        return self.only(remains), remains

    def largest(self, count: int) -> Flags:
        return weightiest(self.parents, self.reach, self.depths, count)

    @cached_property
    def kinship(self) -> Indices:
        """(B, B) how two branches are related: the steps from each up to their common ancestor, as one number."""
        above = self.above.toarray()
        steps = (above.sum(axis=1)[:, None] - above @ above.T).clip(max=KINSHIP_STEPS - 1).astype(np.intp)
        return steps * KINSHIP_STEPS + steps.T

    def to_tree(self) -> Tree:
        return Tree.from_branches(self.parents, list(np.stack([self.starts, self.ends], axis=1)))


def weightiest(parents: Indices, reach: Floats, depths: Indices, count: int) -> Flags:
    """(B,) `count` branches, connected to the root: the children of the forks with large subtrees, or near the root.

    Nearness counts so that a poorly segmented lobe keeps its first forks.
    """
    rank = np.append(np.inf, (reach * _DEPTH_DISCOUNT**depths)[parents[1:]])
    return np.isin(np.arange(len(parents)), np.lexsort((-reach, -rank))[:count])
