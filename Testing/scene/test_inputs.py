import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from airwaytree.errors import InputError
from airwaytree.images import read_mask
from airwaytree.scene.inputs import read_airways, read_lungs
from Testing.scene.fixtures import (
    add_labelmap,
    add_segmentation,
    lung_image,
    mask_image,
    put_under_transform,
    voxels_of,
)


def places(mask):
    points = (mask.ijk_to_ras[:3, :3] @ mask.ijk).T + mask.ijk_to_ras[:3, 3]
    return points[np.lexsort(points.round(2).T)]


def with_second_label():
    array = sitk.GetArrayFromImage(mask_image()) * 2
    array[2:8, 2:8, 2:8] = 1
    image = sitk.GetImageFromArray(array)
    image.CopyInformation(mask_image())
    return image


@pytest.mark.parametrize("add", [add_labelmap, add_segmentation])
def test_a_node_gives_the_voxels_that_its_file_would(scene, add):
    np.testing.assert_allclose(
        places(read_airways(add(mask_image()), None)), places(read_mask(mask_image())), atol=1e-3
    )


def test_a_segment_that_shares_its_layer_is_found_by_name_or_id(scene):
    node = add_segmentation(with_second_label(), segment_names=("aorta", "Airways"))
    aorta_id = node.GetSegmentation().GetNthSegmentID(0)
    assert len(read_airways(node, None)) == len(read_airways(node, "Airways")) == len(read_mask(mask_image()))
    assert len(read_airways(node, aorta_id)) == 6**3
    with pytest.raises(InputError, match="Its segments are: aorta, Airways"):
        read_airways(node, "airwy")


def test_segments_in_layers_of_different_extents(scene):
    node = add_segmentation(with_second_label(), segment_names=("aorta", "airway"))
    extra = slicer.vtkOrientedImageData()
    extra.CopyDirections(node.GetSegmentation().GetLayerDataObject(0))
    extra.SetOrigin(node.GetSegmentation().GetLayerDataObject(0).GetOrigin())
    extra.SetSpacing(node.GetSegmentation().GetLayerDataObject(0).GetSpacing())
    extra.SetExtent(-9, 20, -9, 20, -9, 20)
    extra.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    extra.GetPointData().GetScalars().Fill(1)
    node.AddSegmentFromBinaryLabelmapRepresentation(extra, "box")
    assert node.GetSegmentation().GetNumberOfLayers() == 2
    assert len(read_airways(node, "box")) == 30**3
    np.testing.assert_allclose(places(read_airways(node, None)), places(read_mask(mask_image())), atol=1e-3)


def test_a_labelmap_with_several_labels_needs_a_choice(scene):
    node = add_labelmap(with_second_label())
    with pytest.raises(InputError, match="labels has several labels"):
        read_airways(node, None)
    assert len(read_airways(node, "2")) == len(read_mask(mask_image()))


def test_a_segmentation_made_from_a_surface_is_read_without_changing_it(scene):
    sphere = vtk.vtkSphereSource(radius=20, theta_resolution=60, phi_resolution=60)
    sphere.Update()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "ball")
    assert read_airways(node, None).volume_mm3 == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.02)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_nested_transforms_are_followed_to_the_world(scene):
    node = add_segmentation()
    before = places(read_airways(node, None))
    inner = put_under_transform(node, np.diag([-1, 1, 1, 1]))
    put_under_transform(inner, [[1, 0, 0, 30], [0, 1, 0, 0], [0, 0, 1, -500], [0, 0, 0, 1]])
    np.testing.assert_allclose(
        places(read_airways(node, None)).mean(axis=0), before.mean(axis=0) * (-1, 1, 1) + (30, 0, -500), atol=1e-3
    )


def test_lungs_are_the_segments_named_so(scene):
    both = add_segmentation(lung_image(), segment_names=("right lung", "left lung"))
    one = add_segmentation(lung_image(), segment_names=("right lung", "lung vessels"))
    assert read_lungs(both, None).volume_mm3 == pytest.approx(2 * 3840e3)
    assert read_lungs(one, None).volume_mm3 == pytest.approx(3840e3)
    with pytest.raises(InputError, match="no segment named as a lung"):
        read_lungs(add_segmentation(lung_image(), segment_names=("a", "b")), None)


def test_what_is_no_airway_mask_gets_a_sentence(scene):
    emptied = add_segmentation()
    voxels_of(emptied)[:] = 0
    unpainted = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "New")
    unpainted.GetSegmentation().AddEmptySegment()
    ct = sitk.GetImageFromArray(np.random.default_rng(0).integers(-1000, 400, (20, 20, 20), dtype=np.int16))
    for node, message in [
        (emptied, "Case is empty"),
        (unpainted, "New is empty"),
        (scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Bare"), "Bare is empty"),
        (add_labelmap(ct, "Chest", "vtkMRMLScalarVolumeNode"), "Chest holds grey values"),
        (scene.AddNewNodeByClass("vtkMRMLModelNode", "Surface"), "Surface is not a segmentation"),
    ]:
        with pytest.raises(InputError, match=message):
            read_airways(node, None)


def test_a_lost_header_is_noticed_in_the_scene_too(scene):
    bare = sitk.GetImageFromArray(sitk.GetArrayFromImage(mask_image()))
    for node in (add_labelmap(bare), add_segmentation(bare)):
        assert "geometry-missing" in dict(read_airways(node, None).notes)
