import numpy as np
import pytest

from airwaytree.centerline import extract
from airwaytree.images import Segment, read_mask, write_segmentation
from Testing.centerline.phantoms import random_tubes, voxelise

slicer = pytest.importorskip("slicer")
numpy_support = pytest.importorskip("vtkmodules.util.numpy_support")


def test_slicer_opens_a_written_segmentation(tmp_path):
    mask = read_mask(voxelise(random_tubes(0, 2), (0.7, 0.7, 1.0)))
    values = extract(mask).voxel_branches + 1
    segments = [Segment(value, f"bronchus {value}", (1, 0.5, 0)) for value in (1, 2, 3)]
    write_segmentation(tmp_path / "labels.seg.nrrd", mask, values, segments)

    scene = slicer.vtkMRMLScene()
    node, storage = (scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(tmp_path / "labels.seg.nrrd"))
    assert storage.ReadData(node)
    segment = node.GetSegmentation().GetNthSegment(1)
    assert (segment.GetName(), segment.GetLabelValue(), segment.GetColor()) == ("bronchus 2", 2, (1, 0.5, 0))
    labelmap = segment.GetRepresentation("Binary labelmap")
    read = numpy_support.vtk_to_numpy(labelmap.GetPointData().GetScalars())
    np.testing.assert_array_equal(read[read > 0], values)
