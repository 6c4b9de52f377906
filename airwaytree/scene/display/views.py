"""What the views show and where they look. All goes through nodes, so it needs no Qt and no views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from airwaytree.arrays import Floats, Vectors
from airwaytree.scene.case import SceneCase, nodes_of
from airwaytree.scene.stored import unpacked

VIEW_ANGLE_DEG = 30.0
_SLOPE = np.tan(np.radians(VIEW_ANGLE_DEG / 2))


def show_case(case: SceneCase, group: str) -> None:
    """Show one module's results for one case. If they are shown already, what the user has hidden stays hidden."""
    shown = [one for one in SceneCase.all(case.scene) if one.shown_group]  # an imported scene brings its own
    if case.shown_group == group and len(shown) == 1:
        return
    if not case.shown_group and (tree := unpacked(case.packed).tree):
        look_from_front(case.scene, tree.points)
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


def centre_slices(scene: Any, point: Sequence[float]) -> None:
    for view in nodes_of(scene, "vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*point)


def look_from_front(scene: Any, points: Vectors) -> None:
    """Fit the points in the first 3D view, with the patient's right on the left of the screen."""
    camera = scene.GetFirstNodeByClass("vtkMRMLCameraNode")
    if camera is None:
        return
    centre, half_height, distance = _framing(points)
    with slicer.util.NodeModify(camera):
        camera.SetViewAngle(VIEW_ANGLE_DEG)
        camera.SetFocalPoint(centre.tolist())
        camera.SetPosition((centre + np.array([0, distance, 0])).tolist())
        camera.SetViewUp([0, 0, 1])
        camera.SetParallelScale(half_height)
    camera.ResetClippingRange()


def seen_from_front(framed: Vectors, points: Vectors) -> Floats:
    """Where `look_from_front` at the framed points shows these: right and up from the middle, in view heights."""
    centre, _half_height, distance = _framing(framed)
    right, anterior, superior = np.moveaxis(points - centre, -1, 0)
    return np.stack([-right, superior], axis=-1) / (2 * _SLOPE * (distance - anterior))[..., None]


def _framing(points: Vectors) -> tuple[Vectors, float, float]:
    """The centre of the view, half its height, and the camera's distance."""
    size = np.ptp(points, axis=0)
    half_height = 0.62 * max(size[0], size[2], 1.0)
    return points.min(axis=0) + size / 2, half_height, half_height / _SLOPE + size[1] / 4


def show_beside_views(node: Any) -> None:
    """Switch to a layout with a table or a plot, and put this one in it."""
    layout = node.GetScene().GetFirstNodeByClass("vtkMRMLLayoutNode")
    application = slicer.modules.tables.logic().GetMRMLApplicationLogic()
    if node.IsA("vtkMRMLTableNode"):
        layout.SetViewArrangement(slicer.vtkSlicerTablesLogic.GetLayoutWithTable(layout.GetViewArrangement()))
        application.GetSelectionNode().SetActiveTableID(node.GetID())
        application.PropagateTableSelection()
    else:
        layout.SetViewArrangement(slicer.vtkSlicerPlotsLogic.GetLayoutWithPlot(layout.GetViewArrangement()))
        application.GetSelectionNode().SetActivePlotChartID(node.GetID())
        application.PropagatePlotChartSelection()


def start_placing(point_list: Any) -> None:
    """The next click in a view adds a point to this list."""
    scene = point_list.GetScene()
    selection = scene.GetFirstNodeByClass("vtkMRMLSelectionNode")
    selection.SetReferenceActivePlaceNodeClassName(point_list.GetClassName())
    selection.SetActivePlaceNodeID(point_list.GetID())
    scene.GetFirstNodeByClass("vtkMRMLInteractionNode").SwitchToSinglePlaceMode()
