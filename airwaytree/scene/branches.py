"""Branches as users refer to them, and what the panels say about them in words."""

from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import BRONCHI, describe, lineage, parse
from airwaytree.labeling.patterns import UNCERTAIN
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis, ratios_of
from airwaytree.study.checks import ROUTINE, segments_that_are, things_to_check

Branch = int | str  # a number from a table's "branch" column, or the name that the branch has now

_PLACE_IN_TABLE = {code: place for place, code in enumerate(BRONCHI)}
ANATOMICAL_ORDER = sorted(  # the nomenclature's order, with each subsegment moved up to its segment
    BRONCHI, key=lambda code: _PLACE_IN_TABLE[lineage(code)[-2] if BRONCHI[code].level == "subsegment" else code]
)


def stems(analysis: Analysis) -> list[int]:
    """The first branch of each named bronchus, in anatomical order."""
    names, parents = analysis.naming.names, analysis.tree.parents
    firsts = [(name, b) for b, name in enumerate(names) if name and (b == 0 or names[parents[b]] != name)]
    return [branch for _name, branch in sorted(firsts, key=lambda first: ANATOMICAL_ORDER.index(first[0]))]


def is_unsure(analysis: Analysis, branch: int) -> bool:
    naming = analysis.naming
    return bool(np.fmin(naming.stem_confidence[branch], naming.confidence[branch]) < SURE and not naming.pinned[branch])


def is_doubtful(analysis: Analysis, branch: int) -> bool:
    """Whether a reviewer should look at this stem. So many subsegments are unsure that they would bury the rest."""
    return is_unsure(analysis, branch) and BRONCHI[str(analysis.naming.names[branch])].level != "subsegment"


def possible_names(analysis: Analysis, branch: int) -> list[str]:
    """The names of the lung that a branch lies in, or all of them for a main bronchus or where no lung is named."""
    above = (analysis.naming.names[ancestor] for ancestor in analysis.tree.path_to(branch)[:-1])
    lung = next(filter(None, map(_lung_of, filter(None, above))), None)
    return [code for code in ANATOMICAL_ORDER if lung in (None, _lung_of(code))]


def _lung_of(code: str) -> str | None:
    return next((main for main in ("RMB", "LMB") if main in lineage(code)), None)


def whole_bronchus(analysis: Analysis, branch: int) -> list[int]:
    """A branch, and those that carry its name on past side branches."""
    names, parts = analysis.naming.names, [branch]
    while names[branch] and (same := [b for b in analysis.tree.children[parts[-1]] if names[b] == names[branch]]):
        parts.append(same[0])
    return parts


def index_of(analysis: Analysis, branch: Branch) -> int:
    if isinstance(branch, str):
        matches = [stem for stem in stems(analysis) if analysis.naming.names[stem] == parse(branch)]
        if len(matches) != 1:
            several = _("Several branches are named {name}. Choose one by its row or its number.")
            raise InputError(
                (several if matches else _("No branch is named {name}.")).format(name=describe(parse(branch)))
            )
        return matches[0]
    if branch not in analysis.tree.ids:
        raise InputError(_("The tree has no branch number {number}.").format(number=branch))
    return int(np.flatnonzero(analysis.tree.ids == branch)[0])


def findings_table(analysis: Analysis) -> dict[str, list[Any]]:
    """What a reader should look at, apart from doubtful names. A note is about no one place, and has branch -1."""
    tree, naming = analysis.tree, analysis.naming
    rows = [("stenosis", one.bronchus or "", one.describe(), one.branch, one.point) for one in analysis.stenoses]
    told_elsewhere = ("stenosis", "names-withheld", "unsure-names", "ends-abruptly")
    notes = [note.message for note in things_to_check(analysis) if note.flag not in told_elsewhere]
    rows += [("note", "", message, -1, np.full(3, np.nan)) for message in notes]
    for code in segments_that_are(UNCERTAIN, analysis):
        rows.append(("note", code, _("Not named, but may be there under a neighbour's name"), -1, np.full(3, np.nan)))
    middles, near_ends = np.moveaxis(tree.points_at([0.5, 0.9]), 1, 0)
    for branch in stems(analysis):
        if BRONCHI[name := str(naming.names[branch])].level == "variant":
            text = _("A variant: {what}").format(what=BRONCHI[name].full_name)
            rows.append(("variant", name, text, branch, middles[branch]))
    for tip in np.flatnonzero(analysis.branches.ends_abruptly).tolist():
        place = naming.names[tip] or naming.segments[tip] or naming.lobes[tip] or ""
        text = _("Ends abruptly: cut off or blocked") if naming.names[tip] else _("A branch ends abruptly")
        rows.append(("blocked", place, text, tip, near_ends[tip]))
    table: dict[str, list[Any]] = {key: [row[n] for row in rows] for n, key in enumerate(("kind", "name", "finding"))}
    table["branch"] = [int(tree.ids[row[3]]) if row[3] >= 0 else -1 for row in rows]
    return table | {f"{axis}_mm": [float(row[4][n]) for row in rows] for n, axis in enumerate("ras")}


def summary(group: str, analysis: Analysis, lung_volume_mm3: float | None) -> list[str]:
    """A headline, and then the details."""
    tree, naming, notes = analysis.tree, analysis.naming, analysis.notes
    counts = _("Branches: {branches}, to generation {generation}.")
    lines = [counts.format(branches=len(tree), generation=tree.generations.max())]
    ratios = ratios_of(analysis, lung_volume_mm3)
    if lung_volume_mm3 and ratios.named_sites:
        line = _("Airway-to-lung ratio: {ratio:.4f}, for lungs of {litres:.2f} L.")
        lines.append(line.format(ratio=ratios.named_sites, litres=lung_volume_mm3 / 1e6))
    lines += [note.message for note in ratios.notes]
    if pi10 := analysis.walls.pi10_mm:
        lines.append(_("Pi10: {mm:.2f} mm, from {count} airways.").format(mm=pi10, count=analysis.walls.pi10_airways))
    if group == "rules":
        if analysis.rules.typicality is not None:
            lines.append(_("Typicality: {value:.2f} (a research measure).").format(value=analysis.rules.typicality))
        if analysis.extraction is None:  # a grown tree has no image, whose header those notes would blame
            notes = tuple(note for note in notes if note not in naming.notes)
        if count := sum(note.flag not in ROUTINE for note in notes):
            lines[0] += " " + _("Things to check, under Results: {count}.").format(count=count)
    elif naming.withheld:
        lines.insert(0, naming.withheld)
    else:
        named = stems(analysis)
        line = _("Bronchi named: {named}, of which doubtful: {doubtful}.")
        lines.insert(0, line.format(named=len(named), doubtful=sum(is_doubtful(analysis, b) for b in named)))
        lines += naming.pattern
    if analysis.scan.segmenter:
        lines.append(_("Segmented by {segmenter}.").format(segmenter=analysis.scan.segmenter))
    return list(dict.fromkeys([*lines, *(note.message for note in sorted(notes, key=lambda n: n.flag in ROUTINE))]))


def what_changed(before: Analysis, after: Analysis) -> str:
    """The other names are found again around a correction, so one click can change many that are out of sight."""
    lines = [note.message for note in after.notes if note not in before.notes]
    if len(after.tree) != len(before.tree):
        lines.append(_("Branches: {before} before, {now} now.").format(before=len(before.tree), now=len(after.tree)))
    changed = {name for name, _place in _named_places(before) ^ _named_places(after)}
    main = [code for code in ANATOMICAL_ORDER if code in changed and BRONCHI[code].level != "subsegment"]
    if main:
        lines.append(_("Names changed: {names}.").format(names=", ".join(main)))
    if len(changed) > len(main):
        lines.append(_("Subsegment names changed: {count}.").format(count=len(changed) - len(main)))
    return " ".join(lines if changed else [*lines, _("No name changed.")])


def _named_places(analysis: Analysis) -> set[tuple[str | None, tuple[float, ...]]]:
    """Each name with its stem's first point past the fork, which a deletion elsewhere neither moves nor renumbers."""
    tree, names = analysis.tree, analysis.naming.names
    return {(names[branch], tuple(tree.points[tree.span(branch)][1])) for branch in stems(analysis)}
