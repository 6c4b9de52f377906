"""Our labels.seg.nrrd, loaded into the scene as a user would load it."""

import slicer

from airwaytree.scene.logic.names import NamesLogic
from airwaytree.study import write_case
from Testing.images.test_own_outputs import assert_same, troubled_analysis


def test_our_labels_keep_their_grid_and_give_their_tree(scene, tmp_path):
    analysis = troubled_analysis(0)
    write_case(tmp_path, analysis)
    node, storage = (scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(tmp_path / "labels.seg.nrrd"))
    assert storage.ReadData(node)

    grid, mask = slicer.vtkOrientedImageData(), analysis.extraction.mask
    geometry = node.GetSegmentation().GetConversionParameter("Reference image geometry")
    assert slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, grid, False)
    assert (grid.GetDimensions(), grid.GetOrigin()) == (mask.size, tuple(mask.ijk_to_ras[:3, 3]))

    NamesLogic().process(node)
    assert_same(NamesLogic().analysis(node).tree, analysis.tree)
