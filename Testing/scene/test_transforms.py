import numpy as np
import pytest
import slicer
import vtk

from airwaytree.scene.logic.names import NamesLogic
from Testing.scene.fixtures import (
    MIRROR,
    TILT,
    add_labelmap,
    add_segmentation,
    assert_true_lobes,
    mask_image,
    put_under_transform,
)

names = NamesLogic()


@pytest.mark.parametrize("add", [add_labelmap, add_segmentation])
def test_results_lie_where_a_transform_shows_the_input(scene, add):
    node = add(mask_image())
    put_under_transform(node, TILT)
    assert_true_lobes(names.process(node)["markups"], TILT)


def test_results_that_were_moved_along_with_the_input_are_not_moved_twice(scene):
    node = add_segmentation()
    model = names.process(node)["model"]
    model.SetAndObserveTransformNodeID(put_under_transform(node, TILT).GetID())
    names.process(node)
    bounds = np.zeros(6)
    model.GetRASBounds(bounds)
    np.testing.assert_allclose(bounds[::2], names.analysis(node).tree.points.min(axis=0), atol=5)


def test_a_mirrored_image_that_a_transform_sets_right_is_named_right(scene):
    node = add_labelmap(mask_image())
    node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(MIRROR))
    put_under_transform(node, MIRROR)
    assert_true_lobes(names.process(node)["markups"])


def test_an_image_that_a_transform_mirrors_gets_no_names_until_the_user_explains(scene):
    node = add_segmentation()
    put_under_transform(node, MIRROR)
    nodes = names.process(node)
    assert nodes["markups"].GetNumberOfControlPoints() == 0
    assert "mirrored" in nodes["pattern"].GetText()
    assert_true_lobes(names.process(node, orientation="situs-inversus")["markups"], MIRROR)


def test_under_a_warp(scene):
    node, source, target = add_segmentation(), vtk.vtkPoints(), vtk.vtkPoints()
    for corner in np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]) * 600.0 - 300:
        source.InsertNextPoint(corner)
        target.InsertNextPoint(corner + np.array([80, 0, 0]) + (corner.min() > 0))
    spline = vtk.vtkThinPlateSplineTransform(source_landmarks=target, target_landmarks=source)
    spline.SetBasisToR()
    transform = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformFromParent(spline)
    node.SetAndObserveTransformNodeID(transform.GetID())
    shift = np.eye(4)
    shift[0, 3] = 80
    assert_true_lobes(names.process(node)["markups"], shift, within_mm=4)
