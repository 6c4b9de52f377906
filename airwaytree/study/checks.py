"""What a reader should double-check in one analysis."""

import numpy as np

from airwaytree.labeling.nomenclature import BRONCHI, SEGMENTS
from airwaytree.labeling.patterns import NOT_ASSESSABLE, NOT_FOUND
from airwaytree.morphometry.stenoses import stenosis_notes
from airwaytree.study.analysis import Analysis, ratios_of
from airwaytree.tree import Note

ROUTINE = ("cavities-filled", "islands-left-out", "loops-cut", "spurs-pruned")  # most masks need these repairs
# What a user gave that was not used as they may think. Commands print these, and do not just flag them.
ABOUT_INPUTS = (
    "tree-edited",
    "deletion-taken-back",
    "correction-unmatched",
    "pin-contradicted",
    "pin-in-other-lung",
    "removed-lobe-seen",
    "other-settings",
    "implausible-height",
    "geometry-missing",
    "series-chosen",
    "space-assumed",
    "hollow-filled",
)
SHARING_A_STEM = [code for code in SEGMENTS if BRONCHI[code].parent in SEGMENTS]  # usually, so never missed
MOST_PLACES_LISTED = 5


def things_to_check(analysis: Analysis, lung_volume_mm3: float | None = None) -> list[Note]:
    """The notes that a reviewer should read, each a flag and a sentence. Routine repairs are left out."""
    withheld = analysis.naming.withheld
    notes = stenosis_notes(analysis.narrowings, analysis.slice_mm, analysis.tree, analysis.central_names())
    notes += [Note("names-withheld", withheld)] if withheld else []
    notes += [note for note in analysis.notes if note.flag not in ROUTINE and note.message != withheld]
    doubtful = analysis.naming.doubtful
    if len(doubtful) > 1 or set(doubtful) - set(SEGMENTS):  # half of healthy trees have one doubtful segment
        notes.append(
            Note("unsure-names", f"These names may well be wrong, the least sure first: {', '.join(doubtful)}.")
        )
    if missing := segments_that_are(NOT_FOUND, analysis):
        message = f"Not found in the segmentation, so absent, plugged or missed: {', '.join(missing)}."
        notes.append(Note("segments-not-found", message))
    if not withheld and (beyond := segments_that_are(NOT_ASSESSABLE, analysis)):
        message = f"Not assessable, because the segmentation stops short of them: {', '.join(beyond)}."
        notes.append(Note("segments-not-assessable", message))
    notes += abrupt_end_notes(analysis)
    notes += analysis.lung_segments.notes if analysis.lung_segments else ()
    return notes + analysis.walls.notes + ratios_of(analysis, lung_volume_mm3).notes


def segments_that_are(presence: str, analysis: Analysis) -> list[str]:
    return [code for code in SEGMENTS if code not in SHARING_A_STEM and analysis.naming.presence.get(code) == presence]


def abrupt_end_notes(analysis: Analysis) -> list[Note]:
    naming, tips = analysis.naming, np.flatnonzero(analysis.branches.ends_abruptly)
    places = [
        "{} at RAS ({:.0f}, {:.0f}, {:.0f})".format(
            naming.names[tip] or f"a branch of {naming.segments[tip] or 'the tree'}", *analysis.tree.ends[tip]
        )
        for tip in tips[:MOST_PLACES_LISTED]
    ]
    if len(tips) > len(places):
        places.append(f"and {len(tips) - len(places)} more")
    message = f"Wide airways end abruptly, cut off or blocked: {'; '.join(places)}."
    return [Note("ends-abruptly", message)] if places else []
