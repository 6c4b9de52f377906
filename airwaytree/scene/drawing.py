"""Brings a case's results up to date, and decides whose are on screen."""

from airwaytree.scene import views
from airwaytree.scene.branches import stems
from airwaytree.scene.case import SceneCase
from airwaytree.scene.choices import Choices
from airwaytree.scene.curves import update_curves
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.name_results import draw_names, is_doubtful
from airwaytree.scene.rule_results import draw_rules
from airwaytree.scene.solving import unpacked
from airwaytree.study import Analysis, airway_to_lung_ratio

GROUPS = {"rules": draw_rules, "names": draw_names}


def draw(case: SceneCase, analysis: Analysis, group: str, is_new_tree: bool) -> None:
    """Draw one module's results and show them. The other's are redrawn if it has any, because they share the tree."""
    case.remove_results("names.highlight")
    for one, draw_group in GROUPS.items():
        if one == group or case.results(one):
            draw_group(case, analysis)
            case.node.SetParameter(f"summary.{one}", "\n".join(_summary(one, analysis, case.choices)))
    update_curves(case, analysis, is_new_tree)
    case.node.SetParameter("names", names_shown(analysis))
    bring_to_front(case, group)


def names_shown(analysis: Analysis) -> str:
    return " ".join(name or "-" for name in analysis.naming.names)


def bring_to_front(case: SceneCase, group: str) -> None:
    """Two trees in one place, or two legends, would hide each other. A group that is in front already is left alone."""
    cases = SceneCase.all(case.scene)
    if case.group_in_front == group and sum(bool(one.group_in_front) for one in cases) == 1:  # imports bring their own
        return
    if not case.group_in_front and (tree := unpacked(case.packed).tree):
        views.look_from_front(case.scene, tree.points)
    for other in cases:
        other.node.SetParameter("in_front", group if other.node is case.node else "")
        for role, node in other.results().items():
            if node.IsA("vtkMRMLDisplayableNode"):
                node.SetDisplayVisibility(other.node is case.node and role.startswith(group))


def _summary(group: str, analysis: Analysis, choices: Choices) -> list[str]:
    counts = _("Branches: {branches}, to generation {generation}.")
    lines = [counts.format(branches=len(analysis.tree), generation=analysis.tree.generations.max())]
    if choices.lung_volume_mm3 and (ratio := airway_to_lung_ratio(analysis.tree, choices.lung_volume_mm3)):
        line = _("Airway-to-lung ratio: {ratio:.4f}, for lungs of {litres:.2f} L.")
        lines.append(line.format(ratio=ratio, litres=choices.lung_volume_mm3 / 1e6))
    if group == "rules" and analysis.rules.typicality is not None:
        lines.append(_("Typicality: {value:.2f} (a research measure).").format(value=analysis.rules.typicality))
    if group == "names" and not analysis.naming.withheld:
        named = stems(analysis)
        doubtful = sum(is_doubtful(analysis, branch) for branch in named)
        lines[0] += " " + _("Bronchi named: {named}, of which doubtful: {doubtful}.").format(
            named=len(named), doubtful=doubtful
        )
        lines += analysis.naming.pattern
    reasons = [analysis.naming.withheld] if group == "names" and analysis.naming.withheld else []
    return lines + list(dict.fromkeys([*reasons, *(note.message for note in analysis.notes)]))
