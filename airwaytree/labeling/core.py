"""The labeller works on a tree's core: no leaks, no only children, and a bounded number of branches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.labeling.naming import Naming
from airwaytree.labeling.networks.evidence import CORE_BRANCHES
from airwaytree.labeling.sketch import weightiest
from airwaytree.tree import Tree


def core_of(tree: Tree, pinned: Sequence[int]) -> tuple[Tree, Indices]:
    """The core, and each branch's index in it, or -1. Pinned branches are always in it."""
    needed = tree.sum_over_subtrees(np.isin(np.arange(len(tree)), [0, *pinned]))
    sound, index = tree.simplified(needed | ~tree.leaked)
    needed = np.isin(np.arange(len(sound)), index[needed])
    keep = weightiest(sound.parents, sound.sum_over_subtrees(sound.lengths), sound.generations, CORE_BRANCHES)
    keep[1:] |= needed[sound.parents[1:]]
    core, core_index = sound.simplified(keep)
    return core, np.append(core_index, -1)[index]


def for_whole_tree(naming: Naming, tree: Tree, index: Indices) -> Naming:
    """Branches outside the core lie in their nearest core ancestor's segment, and those in a leak in none."""
    source = index.copy()
    for level in tree.levels[1:]:
        outside = level[index[level] < 0]
        source[outside] = np.where(tree.leaked[outside], -1, source[tree.parents[outside]])
    in_segment = np.array([segment is not None for segment in naming.segments] + [False])
    judged = np.where((index >= 0) | in_segment[source], source, -1)

    def spread(values: list[str | None], rows: Indices) -> list[str | None]:
        return np.array([*values, None], dtype=object)[rows].tolist()

    return replace(
        naming,
        names=spread(naming.names, index),
        lobes=spread(naming.lobes, source),
        segments=spread(naming.segments, source),
        subsegments=spread(naming.subsegments, source),
        confidence=np.append(naming.confidence, np.nan)[judged],
        runners_up=spread(naming.runners_up, judged),
        pinned=np.append(naming.pinned, False)[index],
    )
