"""The tree's topology: paths of cells from the tips to the root, along the middle of the lumen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors
from airwaytree.centerline.cells import Cells
from airwaytree.graphs import depth_first
from airwaytree.tree import Tree

THIN_VOXELS = 1.5  # a tube of less radius has no cap to speak of
END_BALL = 1.5  # a tube's corners lie within this many radii of the last point of its axis


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Nodes in depth-first order from the root, so that each branch's nodes are consecutive."""

    cells: Cells
    nodes: Indices  # the cell of each
    parents: Indices  # -1 for the root

    @classmethod
    def from_links(cls, cells: Cells, nodes: Indices, parents: Indices, root: int = 0) -> "Skeleton":
        """The nodes that `parents` connects to `root`, which need not be the old root."""
        order, before = depth_first(parents, root)
        place = np.zeros(len(nodes), dtype=np.intp)
        place[order] = np.arange(len(order))
        return cls(cells, nodes[order], np.append(-1, place[before[order[1:]]]))

    def without(self, dropped: Flags) -> "Skeleton":
        """Less these nodes and all below them."""
        return Skeleton.from_links(self.cells, self.nodes, np.where(dropped, -1, self.parents))

    @cached_property
    def branches(self) -> Indices:
        """The branch of each node. A fork belongs to the branch above it."""
        forks = np.bincount(self.parents[1:], minlength=len(self.nodes)) > 1
        return np.cumsum(np.append(False, forks[self.parents[1:]]))

    @cached_property
    def firsts(self) -> Indices:
        """The first node of each branch."""
        return np.flatnonzero(np.diff(self.branches, prepend=-1))

    @cached_property
    def lasts(self) -> Indices:
        return np.append(self.firsts[1:], len(self.nodes)) - 1

    @cached_property
    def radii(self) -> Floats:
        return self.cells.depths[self.nodes].astype(float)

    @cached_property
    def middle_radii(self) -> Floats:
        """The radius halfway along each branch."""
        return self.radii[(self.firsts + self.lasts) // 2]

    @cached_property
    def chords(self) -> Vectors:
        """From the fork that each branch leaves to its end."""
        return self.tree.ends - self.tree.points[self.parents[self.firsts].clip(min=0)]

    @cached_property
    def tree(self) -> Tree:
        """The branches as they are, a point a node. They start one node after their parents' ends."""
        cuts = self.firsts[1:]
        parents = np.append(-1, self.branches[self.parents[cuts]])
        return Tree.from_arrays(
            parents, np.append(self.firsts, len(self.nodes)), self.cells.centres[self.nodes], self.radii
        )


def without_end_caps(skeleton: Skeleton) -> Skeleton:
    """Stop each leaf at the centre of its last inscribed ball. Beyond that, its path heads for some corner."""
    tree, branches = skeleton.tree, skeleton.branches
    holds_tip = np.linalg.norm(tree.points - tree.ends[branches], axis=1) <= END_BALL * skeleton.radii
    holds_tip &= skeleton.radii >= THIN_VOXELS * skeleton.cells.lumen.voxel_mm
    centres = np.lexsort((skeleton.radii * holds_tip, branches))[skeleton.lasts]
    centres[0] = max(centres[0], 1)
    return skeleton.without((np.arange(len(branches)) > centres[branches]) & (tree.child_counts == 0)[branches])
