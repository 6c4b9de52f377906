"""A tree as one model of tubes, coloured by class, with a legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy

from airwaytree.scene.case import SceneCase
from airwaytree.scene.colourings import Colouring, Colourings
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis
from airwaytree.tree import Tree

DEFAULT_RADIUS_MM = 0.6  # for a tree file that has no radii
RING_STEP_MM = 1.5
BRANCH_ARRAY = "branch_index"
COLOURING = "AirwayTree.Colouring"


def tube_surface(tree: Tree, branches: Sequence[int] | None = None, thicker_mm: float = 0.0) -> Any:
    """Tubes along these branches (default all). Each cell carries its branch's index."""
    chosen = np.arange(len(tree)) if branches is None else np.asarray(branches)
    chosen = np.sort(chosen[tree.lengths[chosen] > 0])  # VTK draws no tube through two points at one place
    to_go = tree.lengths[tree.point_branches] - tree.arc
    rings = (np.diff(tree.arc // RING_STEP_MM, prepend=-1) > 0) & (to_go > RING_STEP_MM / 2)
    rings[tree.offsets[:-1]] = rings[tree.offsets[1:] - 1] = True
    drawn = rings & np.isin(tree.point_branches, chosen)
    counts = np.bincount(tree.point_branches[drawn], minlength=len(tree)).astype(np.int64)

    lines, cells, points = vtk.vtkPolyData(), vtk.vtkCellArray(), vtk.vtkPoints()
    points.SetData(numpy_to_vtk(tree.points[drawn].astype(np.float32), deep=True))
    offsets = np.append(0, np.cumsum(counts[chosen]))
    cells.SetData(*(numpy_to_vtkIdTypeArray(ids, deep=True) for ids in (offsets, np.arange(offsets[-1]))))
    lines.SetPoints(points)
    lines.SetLines(cells)
    radii = np.nan_to_num(tree.radii[drawn], nan=DEFAULT_RADIUS_MM).clip(min=0.2) + thicker_mm
    lines.GetPointData().SetScalars(_array("radius_mm", radii.astype(np.float32)))
    lines.GetCellData().AddArray(_array(BRANCH_ARRAY, chosen.astype(np.int32)))

    tubes = vtk.vtkTubeFilter()
    tubes.SetInputData(lines)
    tubes.SetVaryRadiusToVaryRadiusByAbsoluteScalar()
    tubes.SetNumberOfSides(12)
    tubes.CappingOn()
    tubes.Update()
    return tubes.GetOutput()


def draw_tubes(case: SceneCase, group: str, title: str, analysis: Analysis, colourings: Colourings) -> None:
    """The group's model. It keeps the colouring that it has."""
    model = case.result(f"{group}.model", "vtkMRMLModelNode", title)
    colour_table = case.result(f"{group}.colours", "vtkMRMLColorTableNode", _("{what} colours").format(what=title))
    colouring = colourings.get(model.GetAttribute(COLOURING), next(iter(colourings.values())))(analysis)
    model.SetAttribute(COLOURING, colouring.key)
    surface = tube_surface(analysis.tree)
    cell_data = surface.GetCellData()
    classes = colouring.classes[vtk_to_numpy(cell_data.GetArray(BRANCH_ARRAY))]
    cell_data.AddArray(_array(colouring.key, classes.astype(np.int32)))
    _fill_colour_table(colour_table, colouring)
    model.SetAndObservePolyData(surface)

    display = model.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetActiveScalar(colouring.key, vtk.vtkAssignAttribute.CELL_DATA)
        display.SetAndObserveColorNodeID(colour_table.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(-0.5, len(colouring.legend) - 0.5)  # class n is then the table's n-th colour
        display.SetScalarVisibility(True)
        display.SetAmbient(0.25)
        display.SetDiffuse(0.8)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(colouring.title)
        legend.SetUseColorNamesForLabels(True)
        legend.SetLabelFormat(legend.GetDefaultTextLabelFormat())
        legend.SetSize(0.12, min(0.8, 0.08 + 0.032 * len(colouring.legend)))
        legend.SetPosition(0.99, 0.5)
        legend.GetLabelTextProperty().SetFontFamilyToArial()


def draw_highlight(case: SceneCase, tree: Tree, branches: Sequence[int]) -> Any:
    """A bright sleeve around some branches, in 3D and in the slice views."""
    model = case.result("names.highlight", "vtkMRMLModelNode", _("selection"))
    model.SetAndObservePolyData(tube_surface(tree, branches, thicker_mm=0.7))
    display = model.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetColor(1.0, 0.1, 0.1)
        display.SetAmbient(0.5)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(3)
    return model


def _fill_colour_table(node: Any, colouring: Colouring) -> None:
    with slicer.util.NodeModify(node):
        node.SetTypeToUser()
        node.SetNumberOfColors(len(colouring.legend))
        for index, (label, rgb) in enumerate(colouring.legend):
            node.SetColor(index, label, *rgb, 1.0)
        node.GetLookupTable().SetRange(0, len(colouring.legend) - 1)


def _array(name: str, values: np.ndarray) -> Any:
    array = numpy_to_vtk(values, deep=True)
    array.SetName(name)
    return array
