"""What the application's node selectors and its Reload button do that a panel must withstand."""

import SimpleITK as sitk

from Testing.panel.desktop import application
from Testing.panel.desktop.pythonqt import Proxy
from Testing.scene.fixtures import add_ct, add_labelmap, add_point, add_segmentation, lung_image


def test_deleting_another_volume_keeps_the_chosen_segments(scene, user_at):
    ct = add_labelmap(sitk.Image(2, 2, 2, sitk.sitkUInt8), "CT", "vtkMRMLScalarVolumeNode")
    add_segmentation(lung_image(), "Chest", ("first", "second"))
    user = user_at("AirwayTreeHMM")
    user.choose("segmentBox", "second")
    user.choose("lungSelector", "Chest")
    user.choose("lungSegmentBox", "first")
    scene.RemoveNode(ct)
    assert [user.find(box).currentText() for box in ("segmentBox", "lungSegmentBox")] == ["second", "first"]


def test_a_renamed_segment_is_listed_by_its_new_name(user):
    user.panel.selection.airways.node.GetSegmentation().GetNthSegment(0).SetName("trachea and bronchi")
    assert user.find("segmentBox").itemText(1) == "trachea and bronchi"


def test_a_deleted_root_or_lungs_is_not_replaced_by_a_neighbour(scene, user_at):
    lungs, root = add_labelmap(lung_image(), "Lungs"), add_point((0, 0, 0), "Root")
    add_point((1, 2, 3), "Nodule")
    add_labelmap(lung_image(), "Airways")
    user = user_at("AirwayTreeHMM")
    user.choose("rootSelector", "Root")
    user.choose("lungSelector", "Lungs")
    scene.RemoveNode(root)
    scene.RemoveNode(lungs)
    inputs = user.panel.selection.inputs
    assert (inputs.airways.GetName(), inputs.root, inputs.lungs) == ("Airways", None, None)


def test_a_ct_is_the_input_until_a_mask_with_content_turns_up(scene, user_at):
    ct = add_ct()
    user = user_at("AirwayTreeHMM")
    user.widget.exit()
    scene.AddNewNodeByClass("vtkMRMLSegmentationNode")  # as the Segment Editor does when it is opened
    assert user_at("AirwayTreeHMM").panel.selection.airways.node is ct
    user.widget.exit()
    mask = add_segmentation()
    assert user_at("AirwayTreeHMM").panel.selection.airways.node is mask


def test_a_reloaded_panel_follows_the_scene(scene, user_at):
    user = user_at("AirwayTreeHMM")
    user.widget.cleanup()
    user.widget = application.load_module("AirwayTreeHMM").AirwayTreeHMMWidget(Proxy(user.window))
    user.widget.setup()
    node = add_labelmap(lung_image())
    assert user.widget.panel.selection.airways.node is node


def test_a_closed_scene_frees_its_masks(scene, user_at):
    node = add_labelmap(lung_image())
    user_at("AirwayTreeHMM")
    freed = []
    node.AddObserver("DeleteEvent", lambda *_: freed.append(True))
    del node
    scene.Clear()
    assert freed
