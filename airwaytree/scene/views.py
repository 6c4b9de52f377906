"""Steering the views through their nodes, which needs no Qt and does nothing where there are no views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from airwaytree.arrays import Vectors
from airwaytree.scene.nodes import nodes_of


def centre_slices(scene: Any, point: Sequence[float]) -> None:
    for view in nodes_of(scene, "vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*point)


def look_from_front(scene: Any, points: Vectors) -> None:
    """Fit the points in the first 3D view, with the patient's right on the left of the screen."""
    camera = scene.GetFirstNodeByClass("vtkMRMLCameraNode")
    if camera is None:
        return
    centre, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)
    half_height = 0.62 * max(size[0], size[2], 1.0)
    distance = half_height / np.tan(np.radians(camera.GetViewAngle() / 2)) + size[1] / 4
    with slicer.util.NodeModify(camera):
        camera.SetFocalPoint(centre.tolist())
        camera.SetPosition((centre + np.array([0, distance, 0])).tolist())
        camera.SetViewUp([0, 0, 1])
        camera.SetParallelScale(half_height)
    camera.ResetClippingRange()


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
