import numpy as np
import slicer
from scipy.spatial import KDTree

from airwaytree import analyze, write_tree
from airwaytree.scene import write_scene_file
from airwaytree.study import run_study
from airwaytree.synthetic import synthetic_airways
from Testing.scene.fixtures import (
    erase_lowest_slices,
    labels_of,
    mask_image,
    save_and_reload,
)


def test_a_row_highlights_its_branch_and_centres_the_slices(scene, slice_views, user):
    red = scene.GetSingletonNode("Red", "vtkMRMLSliceNode")
    user.click_row("LB6")
    place = labels_of(user.panel.results["markups"])["LB6"]
    np.testing.assert_allclose(slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())[:3, 3], place, atol=1e-3)
    assert np.linalg.norm(slicer.util.arrayFromModelPoints(user.panel.results["highlight"]).mean(axis=0) - place) < 2
    assert "Selected: LB6" in user.read("selectedLabel")
    user.click("curveButton")
    (curve,) = scene.GetNodesByClass("vtkMRMLMarkupsCurveNode")
    assert curve.GetName() == "Case LB6"
    assert KDTree(slicer.util.arrayFromMarkupsCurvePoints(curve)).query(place)[0] < 0.5


def test_swap_delete_and_undo_across_a_reload(scene, user, tmp_path):
    first, rows = labels_of(user.panel.results["markups"]), user.rows()
    user.click_row("RB4")
    user.choose("nameBox", "RB5,")
    user.click("swapButton")
    np.testing.assert_allclose(labels_of(user.panel.results["markups"])["RB4"], first["RB5"])

    tree = user.logic.analysis(user.panel.node).tree
    twig = tree.points_at([0.8])[-1, 0]
    user.click("pickButton")
    user.click_in_a_view(twig)
    assert "a branch of" in user.read("selectedLabel")
    user.click("deleteButton")
    assert len(user.logic.analysis(user.panel.node).tree) < len(tree)
    assert not user.find("deleteButton").isEnabled()
    user.choose("colouringBox", "Lobe")
    user.click("subsegmentsCheck")

    corrected = user.rows()
    save_and_reload(scene, tmp_path / "scene.mrb")
    assert user.rows() == corrected and not user.read("statusLabel")
    assert user.find("colouringBox").currentText() == "Lobe" and user.find("subsegmentsCheck").isChecked()
    user.apply()
    assert user.rows() == corrected
    user.click("undoButton")
    user.click("undoButton")
    assert user.rows() == rows and not user.find("undoButton").isEnabled()


def test_a_branch_is_offered_only_the_names_of_its_own_lung(user):
    def offered(row):
        user.click_row(row)
        box = user.find("nameBox")
        return {box.itemData(index) for index in range(box.count())}

    assert {"RB1", "RB10a", "BI"} < offered("RB6") and not {"LB6", "LUL", "Lingula"} & offered("RB6")
    assert "Lingula" in offered("LB6") and "RB6" not in offered("LB6")
    assert {"LMB", "Trachea"} < offered("RMB")


def test_the_panel_says_what_each_correction_did(user):
    user.click_row("RB4")
    user.click("confirmButton")
    assert ["RB4", "pinned"] in [row[::2] for row in user.rows()] and "Names changed" not in user.read("statusLabel")
    user.click_row("RB4")
    user.choose("nameBox", "RB5,")
    user.click("swapButton")
    assert "Names changed: RB4, RB5." in user.read("statusLabel")
    user.click("undoButton")
    assert "Names changed: RB4, RB5." in user.read("statusLabel")
    user.click_row("RMB")
    user.choose("nameBox", "LMB,")
    user.click("swapButton")
    assert "on a branch of the left lung" in user.read("statusLabel")


def test_a_correction_is_no_edit_of_the_named_segments_that_stand_for_the_input(user):
    user.choose("inputSelector", "Case named segments")
    user.click_row("RB7")
    user.click("deleteButton")
    assert user.read("statusLabel").startswith("Branches:") and "is a result" not in user.read("statusLabel")


def test_a_change_to_a_studys_corrections_is_told_until_it_is_taken_over(scene, user_at, tmp_path):
    write_tree(tmp_path / "a.json", synthetic_airways().tree)
    run_study([tmp_path / "a.json"], tmp_path / "out", write_scene=write_scene_file)
    (tmp_path / "out/a/corrections.json").write_text('{"corrections": ["RB4 is RB5"]}')
    assert scene.ReadFromMRB(str(tmp_path / "out/a/scene.mrb"), True)
    user = user_at("AirwayAtlasLabeling")
    assert "has been changed" in user.read("statusLabel")
    user.click_row("LB6")
    user.click("confirmButton")
    assert "has been changed" not in user.read("statusLabel") and "next analyze" in user.read("correctionsLabel")
    assert {row[0] for row in user.rows() if row[2] == "pinned"} == {"RB5", "LB6"}


def test_a_deleted_table_is_explained(scene, user, user_at):
    scene.RemoveNode(user.panel.results["table"])
    assert "was deleted" in user_at("AirwayAtlasLabeling").read("selectedLabel")
    user.apply()
    assert user.rows()


def test_a_scene_files_case_stays_in_the_panel_when_its_edited_segments_are_set_aside(scene, user_at, tmp_path):
    write_scene_file(tmp_path / "scene.mrb", analyze(mask_image()))
    assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    user = user_at("AirwayAtlasLabeling")
    erase_lowest_slices(user.panel.results["segmentation"])
    user.click_row("RB4")
    user.click("confirmButton")
    assert [correction.name for correction in user.panel.case.choices.corrections] == ["RB4"]
    assert user.rows()
