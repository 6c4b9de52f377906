"""How well two labellings of one tree agree."""

from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Flags
from airwaytree.labeling.describing.anatomy import describe_anatomy
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES, territory_of


@dataclass(frozen=True, eq=False)
class Agreement:
    segment: Flags  # (B,) the right segment, or rightly none
    subsegment: Flags  # (B,) the subsegment too
    stems: dict[str, bool]  # per reference segment, whether its main stem is the very same branch
    labels: dict[str, float]  # the paper's accuracy in percent, for each label that either side gave


def agreement(reference: LabelledTree, result: LabelledTree) -> Agreement:
    """Both label the same tree. LB1 and LB2 count as LB1+2, and LB7 and LB8 as LB7+8, except among `labels`."""
    segment = _merged(reference) == _merged(result)
    no_subsegments = np.array(result.segments) == "LB7"
    subsegment = segment & (no_subsegments | (np.array(reference.subsegments) == np.array(result.subsegments)))
    true_stems, found_stems = segment_stems(reference), segment_stems(result)
    true, found = labelled_branches(reference), labelled_branches(result)
    return Agreement(
        segment,
        subsegment,
        {code: found_stems.get(code, [None])[0] == stems[0] for code, stems in true_stems.items()},
        {
            code: 200
            * len(true.get(code, set()) & found.get(code, set()))
            / (len(true.get(code, ())) + len(found.get(code, ())))
            for code in true | found
            if code in true or code not in ("LB1", "LB2", "LB7", "LB8")  # a reference may not tell these apart
        },
    )


def segment_stems(labelled: LabelledTree) -> dict[str, list[int]]:
    """The top of each of a segment's subtrees, the longest first, traced up through only children."""
    tree, segments = labelled.tree, _merged(labelled)
    tops = np.arange(len(tree))
    for level in tree.levels[1:]:
        continuing = level[segments[level] == segments[tree.parents[level]]]
        tops[continuing] = tops[tree.parents[continuing]]
    lengths = np.bincount(tops, tree.lengths, len(tree))
    stems: dict[str, list[int]] = {}
    for top in sorted(set(tops[segments != ""].tolist()), key=lambda top: -lengths[top]):
        stems.setdefault(str(segments[top]), []).append(_traced_up(labelled, top))
    return stems


def labelled_branches(labelled: LabelledTree) -> dict[str, set[int]]:
    """The branches that carry each of the paper's labels. Those above the segments are deduced, as it does."""
    tree, stems = labelled.tree, segment_stems(labelled)
    pieces = {stem: code for code, own in stems.items() for stem in own}
    names = describe_anatomy(Sketch.of(tree), pieces, {}, np.eye(len(CODES))[labelled.territories]).names
    found = {code: set(own) for code, own in stems.items()}
    for branch, (name, segment) in enumerate(zip(names, labelled.segments, strict=True)):
        if name and BRONCHI[name].level in ("central", "lobe", "trunk"):
            found.setdefault(name, set()).add(_traced_up(labelled, branch))
        if segment in ("LB1", "LB2", "LB7") and segment != labelled.segments[tree.parents[branch]]:
            found.setdefault(segment, set()).add(_traced_up(labelled, branch))
    return found


def _merged(labelled: LabelledTree) -> np.ndarray:
    return np.array([CODES[territory_of(segment)] if segment else "" for segment in labelled.segments])


def _traced_up(labelled: LabelledTree, branch: int) -> int:
    tree = labelled.tree
    while branch and tree.child_counts[tree.parents[branch]] == 1:
        branch = int(tree.parents[branch])
    return branch
