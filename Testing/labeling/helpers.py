from dataclasses import replace
from functools import cache

import numpy as np

from airwaytree.labeling import LabelledTree
from airwaytree.labeling.nomenclature import lineage
from airwaytree.labeling.territories import territory_of
from airwaytree.synthetic import synthetic_airways


@cache
def synthetic(seed=0):
    airways = synthetic_airways(seed)
    return LabelledTree.from_columns(airways.tree, airways.columns, f"synthetic-{seed}")


def within(labelled, code):
    return np.array([bool(segment) and code in lineage(segment) for segment in labelled.segments])


def stem(labelled, code):
    """The top of the largest subtree whose labelled branches all lie within a bronchus."""
    tree, inside = labelled.tree, within(labelled, code)
    outside = tree.sum_over_subtrees(np.array([bool(s) for s in labelled.segments]) & ~inside)
    return int((tree.sum_over_subtrees(inside.astype(int)) * ~outside).argmax())


def without(labelled, dropped):
    tree, index = labelled.tree.simplified(~dropped)
    last = {new: old for old, new in enumerate(index)}
    rows = [last[branch] for branch in range(len(tree))]
    columns = {key: tuple(getattr(labelled, key)[row] for row in rows) for key in ("segments", "subsegments", "lobes")}
    return replace(labelled, tree=tree, **columns)


def only(tree, rows):
    """These branches, of which the first is the root and carries the rest."""
    parents = np.append(-1, np.searchsorted(rows, tree.parents[rows[1:]]))
    return tree.from_branches(
        parents, *([values[tree.span(row)] for row in rows] for values in (tree.points, tree.radii))
    )


def moved(tree, matrix, shift=0):
    return replace(tree, points=tree.points @ np.asarray(matrix, dtype=float).T + shift)


def share_right(labelled, naming):
    pairs = zip(labelled.segments, naming.segments, strict=True)
    return np.mean([(a and territory_of(a)) == (b and territory_of(b)) for a, b in pairs])
