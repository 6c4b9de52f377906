"""From the subtrees that the search labelled to every branch's lobe, segment, subsegment and own name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.describing.fused import halves
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import BRONCHI, LOBES, lineage
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES, NUMBER, PARTS, SEGMENT_OF, TRACHEA, WITHIN, enclosing, territory_of

Codes = list[str | None]


@dataclass(frozen=True, eq=False)
class Anatomy:
    sketch: Sketch  # in atlas space
    territories: Indices
    segments: Codes
    subsegments: Codes
    names: Codes
    stems: dict[str, list[int]]  # each segment's, the main one first

    def is_main_stem(self, branch: int) -> bool:
        """Whether the branch is a lobe's or a segment's own bronchus."""
        return self.names[branch] in LOBES or any(own[0] == branch for own in self.stems.values())


def describe_anatomy(
    sketch: Sketch, pieces: Mapping[int, str], pins: Mapping[int, str], probabilities: Floats
) -> Anatomy:
    territories = _territories(sketch, pieces)
    if probabilities[0, TRACHEA] > 0.5 and 0 not in pieces and 0 not in pins:
        territories[0] = TRACHEA  # even where it runs on into the only lung
    for tip in pieces.keys() - pins.keys():  # a lobe that never forks does not show which segment it runs into
        if not sketch.child_counts[tip] and SEGMENT_OF[territories[sketch.parents[tip]]] < 0:
            territories[tip] = NUMBER[_outermost(sketch, territories, tip, ("RMB", "LMB", *LOBES, "Lingula"))]
    sure = probabilities[np.arange(len(sketch)), territories] >= SURE
    segments: Codes = [CODES[segment] if segment >= 0 else None for segment in SEGMENT_OF[territories]]
    for stem, half in halves(sketch, territories, {**pieces, **pins}, sure).items():
        for branch in np.flatnonzero(sketch.subtree(stem)).tolist():
            segments[branch] = half
    subsegments = _subsegments(sketch, territories, segments)
    by_size = np.argsort(-sketch.reach, kind="stable").tolist()
    stems: dict[str, list[int]] = {}
    for branch in by_size:
        if (segment := segments[branch]) and (branch == 0 or segments[sketch.parents[branch]] != segment):
            stems.setdefault(segment, []).append(branch)

    names = _central_names(sketch, territories, [own[0] for own in stems.values()])
    for branch in np.flatnonzero((territories == TRACHEA) & (probabilities[:, TRACHEA] < 0.02)).tolist():
        names[branch] = None  # a name from the other lung further down does not turn a bronchus into trachea
    for branch, subsegment in enumerate(subsegments):
        if subsegment and subsegment != subsegments[sketch.parents[branch]]:
            names[branch] = subsegment
    for segment, (main, *others) in stems.items():
        names[main] = segment
        for stem in others:
            names[stem] = subsegments[stem] or segment
    return Anatomy(sketch, territories, segments, subsegments, names, stems)


def _territories(sketch: Sketch, pieces: Mapping[int, str]) -> Indices:
    """Above the pieces, the smallest territory that holds all those below; elsewhere, the parent's."""
    marks = np.zeros((len(sketch), len(CODES)), dtype=np.float32)
    marks[list(pieces), [territory_of(label) for label in pieces.values()]] = 1
    below = sketch.above.T @ marks > 0
    deduced = np.append(below.any(axis=1), False)
    nearest = sketch.ancestry[np.arange(len(sketch)), deduced[sketch.ancestry].argmax(axis=1)]
    return np.where(deduced[nearest], enclosing(below)[nearest], TRACHEA)


def _subsegments(sketch: Sketch, territories: Indices, segments: Codes) -> Codes:
    """A branch's own subsegment, or such as RB6a+b for the stem of two out of three."""
    below = sketch.above.T @ (territories[:, None] == np.arange(len(CODES))).astype(np.float32) > 0
    subsegments: Codes = [None] * len(sketch)
    for branch in np.flatnonzero(SEGMENT_OF[territories] >= 0):
        territory = territories[branch]
        held = [CODES[part] for part in PARTS[territory] if below[branch, part]]
        if segments[branch] == "LB7":
            continue  # no data tells its subsegments
        if SEGMENT_OF[territory] != territory:
            subsegments[branch] = CODES[territory]
        elif len(held) == 2 and below[0, PARTS[territory]].sum() == 3:
            subsegments[branch] = f"{held[0]}+{held[1][-1]}"
    return subsegments


def _central_names(sketch: Sketch, territories: Indices, main_stems: list[int]) -> Codes:
    """A bronchus above the segments is the branch that carries all of its segments, and no other's."""
    names: Codes = [None] * len(sketch)
    stems_below = sketch.above.T @ np.isin(np.arange(len(sketch)), main_stems)
    stems_within = WITHIN[territories[main_stems]].sum(axis=0)
    lengths_within = sketch.lengths @ WITHIN[territories]
    for branch in np.flatnonzero(SEGMENT_OF[territories] < 0).tolist():
        territory = territories[branch]
        code, share = CODES[territory], sketch.reach[branch] / max(lengths_within[territory], 1e-9)
        if stems_below[branch] == 0:
            named = stems_within[territory] == 0 and share > 0.5  # else a stump, or a false branch
        else:  # the widest airways keep their names past a displaced bronchus
            named = stems_below[branch] == stems_within[territory] or (BRONCHI[code].level == "central" and share > 0.5)
        if named:
            names[branch] = _outermost(sketch, territories, branch, ("RMB", "LMB", *LOBES)) if branch else code
    return names


def _outermost(sketch: Sketch, territories: Indices, branch: int, among: tuple[str, ...]) -> str:
    """The highest of the bronchi `among` whose territory this branch alone supplies, or else its own territory.

    Where a side branch is missing, one bronchus runs on into the next, and they are one branch.
    """
    outside = territories[~sketch.subtree(branch)]
    *above, code = lineage(CODES[territories[branch]])
    return next((outer for outer in above if outer in among and not WITHIN[outside, NUMBER[outer]].any()), code)
