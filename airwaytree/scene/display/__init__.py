"""A case's results as nodes, and the views of them."""

from dataclasses import replace

from airwaytree.scene.branches import summary
from airwaytree.scene.case import SceneCase
from airwaytree.scene.display.names import draw_names, update_curves
from airwaytree.scene.display.rules import draw_rules
from airwaytree.scene.display.views import show_case
from airwaytree.study import Analysis

GROUPS = {"rules": draw_rules, "names": draw_names}


def draw(case: SceneCase, analysis: Analysis, group: str, is_new_tree: bool) -> None:
    """Draw one module's results and show them. The other's are redrawn if it has any, because they share the tree."""
    case.remove_results("names.highlight")
    case.remove_results("names.lung_segments")  # they follow the names, but take too long to be drawn unasked
    quick = replace(analysis, lungs=None)  # the findings would divide them, which doubles the time of a correction
    for one, draw_group in GROUPS.items():
        if one == group or case.results(one):
            draw_group(case, quick)
            case.node.SetParameter(f"summary.{one}", "\n".join(summary(one, quick, case.choices.lung_volume_mm3)))
    update_curves(case, analysis, is_new_tree)
    case.node.SetParameter("names", names_shown(analysis))
    show_case(case, group)


def names_shown(analysis: Analysis) -> str:
    return " ".join(name or "-" for name in analysis.naming.names)
