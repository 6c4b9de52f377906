import pytest
import slicer
import vtk
from scipy.spatial import KDTree

from airwaytree.scene.logic.names import NamesLogic
from airwaytree.synthetic import synthetic_airways
from Testing.scene.fixtures import (
    add_point,
    add_segmentation,
    put_under_transform,
)

names = NamesLogic()


def test_the_route_is_a_smooth_curve_inside_the_lumen(scene):
    node, truth = add_segmentation(), synthetic_airways()
    names.process(node)
    tip = max(b for b, segment in enumerate(truth.columns["segment"]) if segment == "LB10")
    target = add_point(truth.tree.ends[tip] - (5, 0, 0))
    put_under_transform(target, [[1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    curve, route = names.route(node, target)
    assert route.names[:3] == ["Trachea", "LMB", "LLL"] and route.gap_mm < 3
    assert curve.GetCurveLengthWorld() == pytest.approx(route.length_mm, rel=0.02)

    flight = vtk.vtkPoints()  # as the Endoscopy module does it
    assert slicer.vtkMRMLMarkupsCurveNode.ResamplePoints(curve.GetCurvePointsWorld(), flight, 0.5, False)
    distances, nearest = KDTree(truth.tree.points).query(vtk.util.numpy_support.vtk_to_numpy(flight.GetData()))
    assert (distances < truth.tree.radii[nearest] + 0.8).all()
