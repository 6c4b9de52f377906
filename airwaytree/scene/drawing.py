"""Brings a case's results up to date."""

from airwaytree.scene.case import SceneCase
from airwaytree.scene.curves import update_curves
from airwaytree.scene.front import bring_to_front
from airwaytree.scene.name_results import draw_names
from airwaytree.scene.rule_results import draw_rules
from airwaytree.scene.summary import summary
from airwaytree.study import Analysis

GROUPS = {"rules": draw_rules, "names": draw_names}


def draw(case: SceneCase, analysis: Analysis, group: str, is_new_tree: bool) -> None:
    """Draw one module's results and show them. The other's are redrawn if it has any, because they share the tree."""
    case.remove_results("names.highlight")
    for one, draw_group in GROUPS.items():
        if one == group or case.results(one):
            draw_group(case, analysis)
            case.node.SetParameter(f"summary.{one}", "\n".join(summary(one, analysis, case.choices.lung_volume_mm3)))
    update_curves(case, analysis, is_new_tree)
    case.node.SetParameter("names", names_shown(analysis))
    bring_to_front(case, group)


def names_shown(analysis: Analysis) -> str:
    return " ".join(name or "-" for name in analysis.naming.names)
