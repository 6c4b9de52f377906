"""Our tables as Slicer's table and plot nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk


def fill_table(node: Any, table: Mapping[str, Sequence[Any]]) -> None:
    """Numbers stay numbers, with NaN where empty, so that they sort and plot. Other columns are text."""
    content = vtk.vtkTable()
    for name, values in table.items():
        column = _column(values)
        column.SetName(name)
        content.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(content)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)


def _column(values: Sequence[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds == {int}:
        return numpy_to_vtk(np.array(values, dtype=np.int64), deep=True, array_type=vtk.VTK_LONG_LONG)
    if kinds & {int, float} and kinds <= {int, float, type(None)}:
        return numpy_to_vtk(np.array(values, dtype=float), deep=True)
    column = vtk.vtkStringArray()
    for value in values:
        column.InsertNextValue("" if value is None else str(value))
    return column


def fill_series(series: Any, table: Any, x: str, y: str, rgb: Sequence[float]) -> None:
    with slicer.util.NodeModify(series):
        series.SetPlotType(series.PlotTypeScatter)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(x)
        series.SetYColumnName(y)
        series.SetColor(*rgb)


def fill_chart(chart: Any, series: Sequence[Any], title: str, x_title: str, y_title: str) -> None:
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        for one in series:
            chart.AddAndObservePlotSeriesNodeID(one.GetID())
        chart.SetTitle(title)
        chart.SetXAxisTitle(x_title)
        chart.SetYAxisTitle(y_title)
        chart.SetLegendVisibility(len(series) > 1)
