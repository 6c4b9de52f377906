"""What one labelled tree adds to an atlas: for each step of the search, the leaf-labelled tree of that step's parts."""

from collections.abc import Sequence

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.methods import DEFAULT, PAPER, Method, paper_scale
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.nomenclature import lineage
from airwaytree.labeling.shapes import Spanner
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES
from airwaytree.tree import Tree

# The paper's search needs all 20 segments. Where a tree's labels do not tell these apart, they are model-labelled
# from its subsegments: apical and posterior, and the more medial and the more lateral anterior basal bronchus.
_BY_CONVENTION = {"LB1+2a": "LB1", "LB1+2b": "LB2", "LB1+2c": "LB2", "LB8b": "LB7", "LB8a": "LB8"}


def default_shapes(example: Example) -> dict[str, Floats]:
    """In atlas space, with straight branches."""
    return _shapes(example.sketch.to_tree(), [CODES[territory] for territory in example.territories], DEFAULT)


def paper_shapes(labelled: LabelledTree) -> dict[str, Floats]:
    """In the scanner's axes, scaled by body height."""
    codes = [CODES[territory] for territory in labelled.territories]
    for one, other in (("LB1", "LB2"), ("LB7", "LB8")):
        given = one in labelled.segments and other in labelled.segments
        labels = labelled.segments if given else map(_BY_CONVENTION.get, codes)
        codes = [label if label in (one, other) else code for label, code in zip(labels, codes, strict=True)]
    tree, index = labelled.tree.simplified(labelled.plausible)
    last = dict(zip(index.tolist(), codes, strict=True))
    shapes = _shapes(tree, [last[branch] for branch in range(len(tree))], PAPER)
    return {whole: paper_scale(labelled.height_cm) * shape for whole, shape in shapes.items()}


def _shapes(tree: Tree, codes: Sequence[str], method: Method) -> dict[str, Floats]:
    stems: dict[str, int] = {}
    for branch in np.argsort(-Sketch.of(tree).reach, kind="stable"):
        for code in lineage(codes[branch]):
            stems.setdefault(code, branch)
    keep = tree.sum_over_subtrees(np.isin(np.arange(len(tree)), list(stems.values())))
    keep[1:] = keep[tree.parents[1:]]  # with their children, so that no stem is joined to another branch
    upper, index = tree.simplified(keep)  # the spanner's work is quadratic, and needs nothing below the stems
    spanner = Spanner(upper)
    return {
        whole: spanner.shapes(index[[[stems[part] for part in step.parts]]])[0]
        for whole, step in method.steps.items()
        if all(part in stems for part in step.parts)
    }
