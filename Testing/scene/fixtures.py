"""Inputs for a scene, and ways to look at its nodes. They also run in the desktop application, which has no pytest."""

from functools import cache
from itertools import combinations

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from airwaytree.synthetic import synthetic_airways, synthetic_mask

SPACING_MM = 0.8
MIRROR = np.diag([-1.0, 1, 1, 1])
TILT = np.eye(4)
TILT[:3] = np.column_stack([Rotation.from_euler("zx", (12, 8), degrees=True).as_matrix(), (400, -90, 700)])


@cache
def mask_image(seed=0):
    return synthetic_mask(seed, SPACING_MM)


def add_labelmap(image, name="labels", node_class="vtkMRMLLabelMapVolumeNode"):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()])
    node = slicer.mrmlScene.AddNewNodeByClass(node_class, name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.diag([-1, -1, 1, 1]) @ matrix))
    slicer.util.updateVolumeFromArray(node, sitk.GetArrayFromImage(image))
    return node


def add_segmentation(image=None, name="Case", segment_names=("airway",)):
    """Imported by Slicer's own code, with a segment a label."""
    labels = add_labelmap(mask_image() if image is None else image)
    labels.CreateDefaultDisplayNodes()
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labels, node)
    slicer.mrmlScene.RemoveNode(labels)
    for number, segment_name in enumerate(segment_names):
        node.GetSegmentation().GetNthSegment(number).SetName(segment_name)
    return node


def add_ct(image=None, name="CT"):
    """Enough of a CT to tell whose it is: the synthetic airways as air, in soft tissue."""
    hu = sitk.Cast(mask_image() if image is None else image, sitk.sitkInt16) * -1040 + 40
    node = add_labelmap(hu, name, "vtkMRMLScalarVolumeNode")
    node.CreateDefaultDisplayNodes()
    return node


def lung_image():
    """Two boxes on a coarse grid, labelled 1 and 2, around the synthetic tree's two sides. Each is 3,840 mL."""
    array = np.zeros((60, 50, 70), dtype=np.uint8)
    array[5:55, 5:45, 4:34], array[5:55, 5:45, 36:66] = 1, 2
    image = sitk.GetImageFromArray(array)
    image.SetSpacing((4.0, 4.0, 4.0))
    tree = synthetic_airways().tree
    centre = (tree.points.min(axis=0) + tree.points.max(axis=0)) / 2 * (-1, -1, 1)
    image.SetOrigin((centre - (140, 100, 120)).tolist())
    return image


def add_point(position, name="Point"):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    node.AddControlPoint(list(position))
    return node


def put_under_transform(node, matrix):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, dtype=float)))
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def voxels_of(node):
    """The [k, j, i] array of a segmentation's first layer. Writing to it edits the segmentation."""
    image = node.GetSegmentation().GetLayerDataObject(0)
    return vtk.util.numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def erase_lowest_slices(node, count=12):
    voxels = voxels_of(node)
    lowest = np.flatnonzero(voxels.any(axis=(1, 2)))[0]
    voxels[lowest : lowest + count] = 0
    node.GetSegmentation().GetLayerDataObject(0).Modified()


def labels_of(markups):
    """Each label's world position."""
    points = slicer.util.arrayFromMarkupsControlPoints(markups, world=True)
    return {markups.GetNthControlPointLabel(index): point for index, point in enumerate(points)}


def assert_true_lobes(markups, matrix=None, within_mm=3):
    """Each lobar bronchus's label is on that bronchus of the synthetic tree."""
    truth, found = synthetic_airways(), labels_of(markups)
    points = truth.tree.points if matrix is None else truth.tree.points @ matrix[:3, :3].T + matrix[:3, 3]
    for code in ("RMB", "LMB", "RUL", "RML", "LUL"):
        on_it = points[truth.tree.span(truth.columns["name"].index(code))]
        assert KDTree(on_it).query(found[code])[0] < within_mm, code


def column(table_node, name):
    values = table_node.GetTable().GetColumnByName(name)
    return [values.GetValue(row) for row in range(values.GetNumberOfValues())]


def node_ids(scene):
    return {node.GetID() for node in scene.GetNodes()}


def save_and_reload(scene, path):
    assert scene.WriteToMRB(str(path))
    scene.Clear()
    assert scene.ReadFromMRB(str(path), True)


def overlaps(boxes, view_size):
    """The labels that leave the view, and the pairs that share a pixel. A box is left, right, bottom, top."""
    outside = [text for text, box in boxes.items() if box.min() < 0 or (box[1::2] > view_size).any()]
    pairs = combinations(boxes.items(), 2)
    return outside + [(a, b) for (a, p), (b, q) in pairs if (p[::2] <= q[1::2]).all() and (q[::2] <= p[1::2]).all()]
