import numpy as np
import SimpleITK as sitk

from airwaytree.scene import worker
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from airwaytree.synthetic import synthetic_airways
from Testing.scene.fixtures import (
    add_point,
    add_segmentation,
    assert_true_lobes,
    mask_image,
    node_ids,
    voxels_of,
)

names, rules = NamesLogic(), RulesLogic()


def test_both_modules_share_one_tree_and_one_folder_and_leave_the_input_alone(scene, monkeypatch):
    node = add_segmentation()
    voxels, times = voxels_of(node).copy(), (node.GetSegmentation().GetMTime(), node.GetDisplayNode().GetMTime())
    counts = [scene.GetNumberOfNodes()]
    of_rules = rules.process(node)
    counts.append(scene.GetNumberOfNodes())
    monkeypatch.delattr(worker, "extract")
    of_names = names.process(node, node.GetSegmentation().GetNthSegmentID(0))
    counts.append(scene.GetNumberOfNodes())

    assert np.diff(counts).max() < 25
    hierarchy = scene.GetSubjectHierarchyNode()
    folders = {
        hierarchy.GetItemParent(hierarchy.GetItemByDataNode(n)) for n in [*of_rules.values(), *of_names.values()]
    }
    assert [hierarchy.GetItemName(folder) for folder in folders] == ["Case results"]
    assert of_names["model"].GetDisplayVisibility() and not of_rules["model"].GetDisplayVisibility()
    assert_true_lobes(of_names["markups"])
    assert np.array_equal(voxels_of(node), voxels)
    assert (node.GetSegmentation().GetMTime(), node.GetDisplayNode().GetMTime()) == times

    before = node_ids(scene)
    assert rules.process(node) == of_rules and names.process(node) == of_names
    assert node_ids(scene) == before


def test_two_segments_of_one_node_are_two_cases(scene):
    array = sitk.GetArrayFromImage(mask_image())
    image = sitk.GetImageFromArray(np.concatenate([array, 2 * array], axis=1))
    for name in ("Origin", "Spacing", "Direction"):
        getattr(image, f"Set{name}")(getattr(mask_image(), f"Get{name}")())
    node = add_segmentation(image, segment_names=("first", "second"))
    first, second = rules.process(node, "first"), rules.process(node, "second")
    assert first["model"] is not second["model"] and not first["model"].GetDisplayVisibility()
    assert rules.process(node, "first") == first


def test_a_root_point_holds_for_both_modules(scene):
    node, tree = add_segmentation(), synthetic_airways().tree
    root = tree.ends[synthetic_airways().columns["name"].index("LMB")]
    rules.process(node, root=add_point(root))
    names.process(node)
    assert np.linalg.norm(names.analysis(node).tree.starts[0] - root) < 15
