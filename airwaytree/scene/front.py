"""Whose results the views show. Two trees in one place, or two legends, would hide each other."""

from typing import Any

from airwaytree.scene import views
from airwaytree.scene.case import SceneCase
from airwaytree.scene.solving import unpacked


def bring_to_front(case: SceneCase, group: str) -> None:
    """Show one module's results for one case. If they are in front already, what the user has hidden stays hidden."""
    in_front = [one for one in SceneCase.all(case.scene) if one.group_in_front]  # an imported scene brings its own
    if case.group_in_front == group and len(in_front) == 1:
        return
    if not case.group_in_front and (tree := unpacked(case.packed).tree):
        views.look_from_front(case.scene, tree.points)
    hide_results(case.scene)
    case.node.SetParameter("in_front", group)
    _set_visibility(case.results(group), True)


def hide_results(scene: Any) -> None:
    for case in SceneCase.all(scene):
        case.node.SetParameter("in_front", "")
        _set_visibility(case.results(), False)


def _set_visibility(results: dict[str, Any], visible: bool) -> None:
    for node in results.values():
        if node.IsA("vtkMRMLDisplayableNode"):
            node.SetDisplayVisibility(visible)
