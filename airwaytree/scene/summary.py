"""What the panels say in words: about a case, and about what a correction did to it."""

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene.branches import ANATOMICAL_ORDER, is_doubtful, stems
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis, airway_to_lung_ratio
from airwaytree.study.checks import abrupt_end_notes


def summary(group: str, analysis: Analysis, lung_volume_mm3: float | None) -> list[str]:
    tree, naming, notes = analysis.tree, analysis.naming, analysis.notes
    counts = _("Branches: {branches}, to generation {generation}.")
    lines = [counts.format(branches=len(tree), generation=tree.generations.max())]
    if lung_volume_mm3 and (ratio := airway_to_lung_ratio(tree, lung_volume_mm3)):
        line = _("Airway-to-lung ratio: {ratio:.4f}, for lungs of {litres:.2f} L.")
        lines.append(line.format(ratio=ratio, litres=lung_volume_mm3 / 1e6))
    if group == "rules":
        if analysis.rules.typicality is not None:
            lines.append(_("Typicality: {value:.2f} (a research measure).").format(value=analysis.rules.typicality))
        if analysis.extraction is None:  # a grown tree has no image, whose header those notes would blame
            notes = tuple(note for note in notes if note not in naming.notes)
    elif naming.withheld:
        lines.append(naming.withheld)
    else:
        named = stems(analysis)
        line = _("Bronchi named: {named}, of which doubtful: {doubtful}.")
        lines[0] += " " + line.format(named=len(named), doubtful=sum(is_doubtful(analysis, b) for b in named))
        lines += [*naming.pattern, *(note.message for note in abrupt_end_notes(analysis))]
    return list(dict.fromkeys([*lines, *(note.message for note in notes)]))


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
