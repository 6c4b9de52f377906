"""The bifurcations of many trees, laid out a generation at a time so that inference takes one step a generation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from airwaytree.arrays import Degrees, Indices


class Forks(Protocol):
    """What the rules need of one tree's bifurcations. `measure_bifurcations` returns such an object."""

    @property
    def parents(self) -> Indices:
        """(N,) the bifurcation above, or -1 for the carina. Each has at most two below it."""

    @property
    def angles(self) -> Degrees:
        """(N, 3) alpha1, alpha2 and phi; NaN where missing."""


@dataclass(frozen=True, eq=False)
class Forest:
    """N nodes: every bifurcation but the carinas, which have no roll angle. Sequences start below them."""

    parents: Indices  # (N,) -1 in the first level
    angles: Degrees  # (N, 3)
    levels: tuple[slice, ...]  # the nodes at each depth; the first level is there even if it is empty
    rows: Indices  # (N,) each node's place among the input's bifurcations, the trees laid end to end

    @classmethod
    def of(cls, trees: Sequence[Forks]) -> "Forest":
        offsets = np.cumsum([0, *(len(tree.parents) for tree in trees)])
        parents = np.concatenate(
            [np.where(tree.parents < 0, -1, tree.parents + at) for tree, at in zip(trees, offsets[:-1], strict=True)]
        ).astype(np.intp)
        depths = _depths(parents)
        rows = np.argsort(depths, kind="stable")[np.count_nonzero(depths == 0) :]
        nodes = np.full(len(parents), -1)
        nodes[rows] = np.arange(len(rows))
        bounds = np.cumsum(np.bincount(depths[rows], minlength=2)).tolist()
        angles = np.concatenate([tree.angles for tree in trees])[rows]
        return cls(nodes[parents[rows]], angles, tuple(slice(a, b) for a, b in pairwise(bounds)), rows)

    def __len__(self) -> int:
        return len(self.parents)

    def down_to(self, depth: int) -> "Forest":
        """Just its first `depth` levels."""
        kept = slice(self.levels[depth - 1].stop)
        return Forest(self.parents[kept], self.angles[kept], self.levels[:depth], self.rows[kept])

    @property
    def below_first(self) -> slice:
        """The nodes that have a parent."""
        return slice(self.levels[0].stop, len(self))

    @cached_property
    def children(self) -> Indices:
        """(2, N) each node's children. N stands for an end branch, so messages carry one spare column."""
        children = np.full((2, len(self)), len(self))
        nodes = np.arange(len(self))[self.below_first]
        children[0, self.parents[nodes]] = nodes
        others = nodes[children[0, self.parents[nodes]] != nodes]
        children[1, self.parents[others]] = others
        return children

    @cached_property
    def path_ends(self) -> Indices:
        """(N,) how many root-to-leaf paths end at each node: one for each of its end branches."""
        return (self.children == len(self)).sum(axis=0)

    @cached_property
    def path_counts(self) -> Indices:
        """(N,) how many paths pass through each node."""
        counts = np.append(self.path_ends, 0)
        for level in self.levels[::-1]:
            counts[level] += counts[self.children[:, level]].sum(axis=0)
        return counts[:-1]

    def paths(self) -> Indices:
        """(M, T) the nodes of every root-to-leaf path, written out. Short paths are padded with -1 at the front."""
        steps = [np.repeat(np.arange(len(self)), self.path_ends)]
        for _ in self.levels[1:]:
            steps.append(np.where(steps[-1] < 0, -1, self.parents[steps[-1]]))
        return np.stack(steps[::-1], axis=1)


def _depths(parents: Indices) -> Indices:
    """By pointer doubling: each round, a node jumps to its ancestor's ancestor."""
    depths, above = (parents >= 0).astype(np.intp), parents.copy()
    while (climbing := np.flatnonzero(above >= 0)).size:
        depths[climbing] += depths[above[climbing]]
        above[climbing] = above[above[climbing]]
    return depths
