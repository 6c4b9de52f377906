"""A tree as a networkx graph, GraphML or VTK polydata. `columns` are per-branch values, None where empty."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import listed
from airwaytree.storage import collector_paused, replacing
from airwaytree.tree.files import to_document
from airwaytree.tree.polydata import OWN_FIELD, POINT_ARRAYS
from airwaytree.tree.tree import Tree

Columns = Mapping[str, Sequence[Any]]
START = "start"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def to_networkx(tree: Tree, columns: Columns | None = None) -> Any:
    """A DiGraph with an edge a branch. The node at a branch's distal end has its id, and the first node is "start"."""
    import networkx as nx

    graph = nx.DiGraph(space="RAS")
    ids = tree.ids.tolist()
    for node, point in zip([START, *ids], np.vstack([tree.starts[0], tree.ends]).tolist(), strict=True):
        graph.add_node(node, **dict(zip("xyz", point, strict=True)))
    for branch, parent in enumerate(tree.parents.tolist()):
        span = tree.span(branch)
        values = {key: column[branch] for key, column in (columns or {}).items() if column[branch] is not None}
        geometry = {"length_mm": float(tree.lengths[branch]), "points": tree.points[span], "radii": tree.radii[span]}
        graph.add_edges_from([(ids[parent] if parent >= 0 else START, ids[branch], values | geometry)])
    return graph


@collector_paused()
def write_graphml(path: str | Path, tree: Tree, columns: Columns | None = None) -> None:
    """`to_networkx` in a file. GraphML has no lists, so points and radii are JSON text."""
    import networkx as nx

    graph = to_networkx(tree, {_text(key): _of_one_type(column) for key, column in (columns or {}).items()})
    for _, _, values in graph.edges(data=True):
        values.update({key: json.dumps(listed(values[key])) for key in ("points", "radii")})
    with replacing(Path(path)) as scratch:
        nx.write_graphml(graph, scratch)


def to_polydata(tree: Tree, columns: Columns | None = None) -> Any:
    """A vtkPolyData in RAS, with a line a branch, the point array "radius_mm", and a cell array a column."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points, lines, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(tree.points, deep=True))
    indices = (tree.offsets, np.arange(len(tree.points)))
    lines.SetData(*(numpy_to_vtkIdTypeArray(array.astype(np.int64), deep=True) for array in indices))
    polydata.SetPoints(points)
    polydata.SetLines(lines)
    polydata.GetPointData().SetScalars(_vtk_array("radius_mm", tree.radii.tolist()))
    polydata.GetPointData().AddArray(_vtk_array("bridged", tree.bridged.tolist()))
    if tree.sections is not None:
        polydata.GetPointData().AddArray(_vtk_array("section_mm", tree.sections.tolist()))
    for name, column in {"branch": tree.ids.tolist(), **(columns or {})}.items():
        polydata.GetCellData().AddArray(_vtk_array(_text(name), _of_one_type(column)))
    polydata.GetFieldData().AddArray(_vtk_array("SPACE", ["RAS"]))  # without this, Slicer takes a model file for LPS
    polydata.GetFieldData().AddArray(_vtk_array(OWN_FIELD, [json.dumps(_without_points(tree, columns or {}))]))
    return polydata


def write_polydata(path: str | Path, tree: Tree, columns: Columns | None = None) -> None:
    """`to_polydata` in a .vtp file."""
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    writer = vtkXMLPolyDataWriter()
    # VTK writes arrays' names into its XML as they are.
    named = {re.sub(r"[^\w .+-]", "_", key): column for key, column in (columns or {}).items()}
    writer.SetInputData(to_polydata(tree, named))
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()
    writer.Write()
    with replacing(Path(path)) as scratch:
        scratch.write_text(writer.GetOutputString(), encoding="utf-8")


def _without_points(tree: Tree, columns: Columns) -> dict[str, Any]:
    """What else it takes to read the lines back as this tree, with the names that a user pinned."""
    document = to_document(tree, {key: columns[key] for key in ("name", "pinned") if key in columns}, (), {})
    for branch in document["branches"]:
        for key in ("points", *POINT_ARRAYS):
            branch.pop(key, None)
    return document


def _vtk_array(name: str, values: list[Any]) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkStringArray

    if any(isinstance(value, str) for value in values):
        array = vtkStringArray()
        for value in values:
            array.InsertNextValue(value or "")
    else:
        array = numpy_to_vtk(np.array(values, dtype=float), deep=True)
    array.SetName(name)
    return array


def _of_one_type(column: Sequence[Any]) -> list[Any]:
    """Both formats give a column one type: flags, whole numbers, numbers, or else text."""
    values = [value.item() if isinstance(value, np.generic) else value for value in column]
    types = {type(value) for value in values if value is not None}
    if types in ({bool}, {int}):
        return values
    convert: Any = float if types <= {int, float} else _text
    return [None if value is None else convert(value) for value in values]


def _text(value: Any) -> str:
    return _NOT_IN_XML.sub(" ", value if isinstance(value, str) else json.dumps(value)) or " "
