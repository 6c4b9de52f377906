"""From the subtrees that the search labelled to every branch's lobe, segment, subsegment and own name."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.labeling.fused import halves
from airwaytree.labeling.nomenclature import BRONCHI, LOBES
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES, PARTS, SEGMENT_OF, TRACHEA, WITHIN, enclosing, territory_of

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
    sketch: Sketch, pieces: Mapping[int, str], pins: Mapping[int, str], from_trachea: bool = True
) -> Anatomy:
    territories = _territories(sketch, pieces)
    if from_trachea and 0 not in pieces:
        territories[0] = TRACHEA  # even where it runs on into the only lung
    segments: Codes = [CODES[segment] if segment >= 0 else None for segment in SEGMENT_OF[territories]]
    for stem, half in halves(sketch, territories, {**pieces, **pins}).items():
        for branch in np.flatnonzero((sketch.ancestry == stem).any(axis=1)).tolist():
            segments[branch] = half
    subsegments = _subsegments(sketch, territories, segments)
    by_size = np.argsort(-sketch.reach, kind="stable").tolist()
    stems: dict[str, list[int]] = {}
    for branch in by_size:
        if (segment := segments[branch]) and (branch == 0 or segments[sketch.parents[branch]] != segment):
            stems.setdefault(segment, []).append(branch)

    names = _central_names(sketch, territories, [own[0] for own in stems.values()])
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
    for branch in np.flatnonzero(SEGMENT_OF[territories] < 0):
        territory = territories[branch]
        code, share = CODES[territory], sketch.reach[branch] / max(lengths_within[territory], 1e-9)
        if stems_below[branch] == 0:
            named = stems_within[territory] == 0 and share > 0.5  # else a stump, or a false branch
        else:  # the widest airways keep their names past a displaced bronchus
            named = stems_below[branch] == stems_within[territory] or (BRONCHI[code].level == "central" and share > 0.5)
        names[branch] = code if named else None
    return names
