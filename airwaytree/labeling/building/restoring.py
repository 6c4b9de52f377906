"""Puts back the short central bronchi that a labelled tree has lost."""

from dataclasses import replace

import numpy as np

from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.territories import DEPTH, SEGMENT_OF, WITHIN
from airwaytree.tree import Tree

_STEM_LENGTH = 0.45  # of the way from the fork to the mean end of the branches that the new stem carries


def restored(labelled: LabelledTree) -> LabelledTree:
    """With a stem for those children of a many-way fork that belong together, so that each lobe has one."""
    tree, territories = labelled.tree, labelled.territories
    for fork in np.flatnonzero((tree.child_counts > 2) & (SEGMENT_OF[territories] < 0) & labelled.plausible):
        children = np.array(tree.children[fork])
        inside = WITHIN[territories[children]]
        groups = (inside.sum(axis=0) > 1) & ~inside.all(axis=0)
        if groups.any():
            members = children[inside[:, np.where(groups, DEPTH, -1).argmax()]]
            return restored(_with_stem(labelled, int(fork), members))
    return labelled


def _with_stem(labelled: LabelledTree, fork: int, members: np.ndarray) -> LabelledTree:
    tree, stem = labelled.tree, fork + 1
    end = tree.ends[fork] + _STEM_LENGTH * (tree.ends[members].mean(axis=0) - tree.ends[fork])
    points = [tree.points[tree.span(branch)] for branch in range(len(tree))]
    for member in members:
        points[member] = np.vstack([end, points[member][1:]])
    points.insert(stem, np.array([tree.ends[fork], end]))
    parents = tree.parents + (tree.parents >= stem)
    parents[members] = stem
    segments, subsegments, lobes = (
        (*codes[:stem], None, *codes[stem:]) for codes in (labelled.segments, labelled.subsegments, labelled.lobes)
    )
    grown = Tree.from_branches(np.insert(parents, stem, fork), points)
    return replace(labelled, tree=grown, segments=segments, subsegments=subsegments, lobes=lobes)
