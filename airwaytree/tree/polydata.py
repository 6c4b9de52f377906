"""Reading VTK's model files, which hold surfaces or centerlines, and what they say of their coordinates."""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Indices, Vectors, listed
from airwaytree.errors import InputError, NotAMaskError
from airwaytree.tree.tree import Note

MAX_BYTES = 500_000_000  # ten million triangles of binary STL
HUMAN_SIZE_MM = (60.0, 600.0)  # the longest side of a tree's box: an infant's is about 85, an adult's 250
OWN_FIELD = "airwaytree"  # in a .vtp that we exported: its tree file without the values at points, as JSON
POINT_ARRAYS = {"radii": "radius_mm", "bridged": "bridged", "sections": "section_mm"}  # by their keys in that file
SPACE_ASSUMED = Note(
    "space-assumed",
    "The file states neither its units nor whether it is RAS or LPS. It has the size of human airways in millimetres, "
    "and was taken as LPS, as Slicer takes it.",
)


def read_polydata(path: Path) -> tuple[Any, str | None]:
    """A file's vtkPolyData as it is stored, and its space, "RAS" or "LPS", if it states one as Slicer does."""
    if not find_spec("vtkmodules"):
        raise InputError(f"Reading {path.name} needs VTK. Install it with: pip install vtk")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_BYTES // 10**6} MB, the limit for a model. Decimate it.")
    with path.open("rb") as file:
        start = file.read(1000)
    if re.search(rb"\nDATASET (?!POLYDATA)", start):
        raise NotAMaskError(f"{path.name} is a VTK image or grid. Load it in Slicer, and save the airway as .seg.nrrd.")
    polydata = _read_obj(path) if path.suffix.lower() == ".obj" else _read_with_vtk(path)
    if not (polydata is not None and polydata.GetNumberOfPoints() and _is_whole(polydata)):
        raise InputError(f"{path.name} is truncated or damaged. Save it again.")
    stated = re.search(r"SPACE=(RAS|LPS)", f"SPACE={_field(polydata, 'SPACE')} {start.decode('latin-1')}")
    return polydata, stated[1] if stated else None


def _read_with_vtk(path: Path) -> Any:
    """None for a damaged file. VTK raises nothing: it prints its errors, and gives what it had read until then."""
    from vtkmodules.vtkCommonCore import vtkObject
    from vtkmodules.vtkIOGeometry import vtkSTLReader
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    reader = {".stl": vtkSTLReader, ".vtp": vtkXMLPolyDataReader, ".vtk": vtkPolyDataReader}[path.suffix.lower()]()
    reader.SetFileName(str(path))
    was_printing = vtkObject.GetGlobalWarningDisplay()
    vtkObject.GlobalWarningDisplayOff()
    try:
        return reader.GetOutput() if reader.GetExecutive().Update() else None
    finally:
        vtkObject.SetGlobalWarningDisplay(was_printing)


def _read_obj(path: Path) -> Any:
    """Its "v x y z" and "f a b c" lines, or None if damaged. VTK's own reader then corrupts memory."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points: list[list[float]] = []
    faces = vtkCellArray()
    try:
        with path.open("rb") as file:
            for kind, *words in filter(None, map(bytes.split, file)):
                if kind == b"v":
                    points.append([float(words[axis]) for axis in range(3)])
                elif kind == b"f":  # corners count from 1, or back from the last point, and may name a normal after "/"
                    corners = [int(word.partition(b"/")[0]) for word in words]
                    faces.InsertNextCell(len(corners), [n - 1 if n > 0 else n + len(points) for n in corners])
    except (ValueError, IndexError, OverflowError):
        return None
    return vtkPolyData(points=vtkPoints(data=numpy_to_vtk(np.reshape(points, (-1, 3)), deep=True)), polys=faces)


def space_notes(space: str | None, points: Vectors, source: str) -> list[Note]:
    """A model without a stated space is measured only if its size shows millimetres, and named only by its anatomy."""
    if space:
        return []
    size = np.ptp(points, axis=0).max()
    if not HUMAN_SIZE_MM[0] <= size <= HUMAN_SIZE_MM[1]:
        raise InputError(
            f"{source} does not state its units, and at {size:.3g} across it is not a human airway tree in "
            "millimetres. Scale it to millimetres in Slicer and save it from there, which records them."
        )
    message = "The file does not record its orientation, so left and right can be told from the anatomy alone."
    return [SPACE_ASSUMED, Note("orientation-missing", message)]


def points_of(polydata: Any) -> Vectors:
    return _numbers(polydata.GetPoints().GetData()).astype(float)


def lines_of(polydata: Any, source: str) -> list[Indices]:
    lines = polydata.GetLines()
    if not lines.GetNumberOfCells():
        raise InputError(f"{source} holds no lines. Save the centerline model again.")
    return np.split(_numbers(lines.GetConnectivityArray()), _numbers(lines.GetOffsetsArray())[1:-1])


def values_of(data: Any, name: str) -> Any:
    """A named array of a polydata's points or cells, or None."""
    array = data.GetArray(name)
    return None if array is None else _numbers(array)


def own_document(polydata: Any, source: str) -> dict[str, Any]:
    """The tree file that `write_polydata` wrote, with its lines put back."""
    points, lines = points_of(polydata), lines_of(polydata, source)
    per_point = {key: values_of(polydata.GetPointData(), name) for key, name in POINT_ARRAYS.items()}
    per_point["points"] = points
    try:
        document = json.loads(_field(polydata, OWN_FIELD))
        for branch, line in zip(document["branches"], lines, strict=True):
            branch |= {key: listed(values[line]) for key, values in per_point.items() if values is not None}
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{source} was changed after it was exported. Give the tree.json that it came from."
        ) from error
    return document


def _field(polydata: Any, name: str) -> str:
    array = polydata.GetFieldData().GetAbstractArray(name)
    return str(array.GetValue(0)) if array is not None and array.GetNumberOfValues() else ""


def _is_whole(polydata: Any) -> bool:
    """VTK trusts a file's point numbers, and its filters crash on one that is out of range."""
    for cells in (polydata.GetLines(), polydata.GetPolys(), polydata.GetStrips()):
        used = _numbers(cells.GetConnectivityArray())
        if not (cells.IsValid() and ((used >= 0) & (used < polydata.GetNumberOfPoints())).all()):
            return False
    return bool(np.isfinite(points_of(polydata)).all())


def _numbers(array: Any) -> np.ndarray:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return vtk_to_numpy(array) if array.GetNumberOfValues() else np.empty(0, dtype=np.intp)
