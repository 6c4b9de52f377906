"""What a user does, written once: `test_scenarios.py` runs each on the stand-ins and in the desktop application.

A scenario is given `user_at`, which opens a module and returns someone at its panel. Nothing here imports pytest.
"""

import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
import slicer

from airwaytree.images import rasterise
from airwaytree.scene.case import nodes_of
from airwaytree.scene.files import load_sample_ct
from airwaytree.scene.inputs import read_lungs, segment_names
from airwaytree.scene.logic.study import study_cases
from airwaytree.study import read_corrections, run_study
from airwaytree.synthetic import synthetic_airways
from airwaytree.tree import write_tree
from Testing.scene.fixtures import (
    add_ct,
    add_point,
    add_segmentation,
    assert_true_lobes,
    labels_of,
    mask_image,
    save_and_reload,
    voxels_of,
)

LABELING = "AirwayAtlasLabeling"
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def named(user_at, image=None, name="Case"):
    node = add_segmentation(image, name)
    user = user_at(LABELING)
    user.logic.process(node)  # quicker than Apply's child process
    return user_at(LABELING)


def active_place_node():
    return slicer.mrmlScene.GetNodeByID(
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSelectionNode").GetActivePlaceNodeID() or ""
    )


@scenario
def no_result_takes_the_toolbars_points(user_at):
    own = add_point((0, 0, 0), "Mine")
    user = named(user_at)
    names = user.panel.results["markups"]
    assert active_place_node() is own
    user.click_row("LMB")
    user.click("curveButton")
    curve = user.panel.results["curve.LMB"]
    length, count, place = curve.GetCurveLengthWorld(), names.GetNumberOfControlPoints(), labels_of(names)["RB6"]
    user.click("pickButton")
    user.click_in_a_view(place)
    assert "RB6" in user.read("selectedLabel")
    user.press_place()
    user.click_in_a_view(place)
    assert (own.GetNumberOfControlPoints(), names.GetNumberOfControlPoints()) == (2, count)
    assert curve.GetCurveLengthWorld() == length
    assert curve.GetControlPointPlacementComplete() and names.GetControlPointPlacementComplete()


@scenario
def our_own_points_are_no_root_and_no_target(user_at):
    user = named(user_at)
    add_point((0, 0, 0), "Mine")
    assert user.offered("rootSelector") == user.offered("targetSelector") == ["Mine"]


@scenario
def names_are_never_drawn_over_another_patients_ct(user_at):
    def is_in_slices(results):
        return [bool(results[role].GetDisplayNode().GetVisibility2D()) for role in ("segmentation", "markups")]

    other = sitk.Image(mask_image(1))
    other.SetOrigin(np.add(other.GetOrigin(), (6, 6, 0)).tolist())  # synthetic trees share their central bronchi
    first_ct, second_ct = add_ct(None, "First CT"), add_ct(other, "Second CT")
    first = named(user_at, None, "First").panel.results
    user = named(user_at, other, "Second")
    assert user.backgrounds() == {second_ct}
    user.choose("inputSelector", "First", exactly=True)
    assert user.backgrounds() == {first_ct} and all(is_in_slices(first))
    user.show_in_red_view(second_ct)
    assert not any(is_in_slices(first))
    user.show_in_red_view(first_ct)
    assert all(is_in_slices(first))

    slicer.mrmlScene.RemoveNode(first_ct)
    user.choose("inputSelector", "Second", exactly=True)
    user.choose("inputSelector", "First", exactly=True)
    assert not any(is_in_slices(first)) and "do not lie on Second CT" in user.read("statusLabel")


@scenario
def a_wrong_name_is_fixed_in_two_clicks_and_the_keyboard_steps_on(user_at):
    user = named(user_at)
    place = labels_of(user.panel.results["markups"])["RB9"]
    user.click_row("RB9")
    other = user.read("nameBox").split(",")[0]
    user.click("renameButton")
    analysis = user.logic.analysis(user.panel.node)
    assert other != "RB9" and [other, "pinned"] in [[row[0], row[2]] for row in user.rows()]
    assert analysis.tree.ids[analysis.naming.pinned].tolist() == [user.logic.branch_at(user.panel.node, place)]
    user.click_row("Trachea")
    user.press_down()
    assert user.read("selectedLabel").startswith("Selected: RMB")


@scenario
def a_removed_lobe_is_stated_for_one_patient_only(user_at):
    tree, names = synthetic_airways().tree, synthetic_airways().columns["name"]
    operated = rasterise(tree.simplified(np.arange(len(tree)) != names.index("RML"))[0], 0.8)
    user = named(user_at, operated)
    user.click("removedRMLCheck")
    analysis = user.logic.analysis(user.panel.node)
    assert analysis.settings.removed_lobes == ("RML",) and "RB4" not in analysis.naming.segments
    add_segmentation(name="Next")
    user.choose("inputSelector", "Next")
    assert not user.panel.ui.removedRMLCheck.checked


@scenario
def a_row_turns_a_slice_square_to_its_bronchus(user_at):
    user = named(user_at)
    user.click_row("LMB")
    analysis = user.logic.analysis(user.panel.node)
    before, middle, after = analysis.tree.points_at([0.4, 0.5, 0.6])[analysis.naming.names.index("LMB")]
    view = slicer.mrmlScene.GetSingletonNode("Yellow", "vtkMRMLSliceNode")
    plane = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3]
    assert abs(plane[:, 2] @ (after - before)) > 0.999 * np.linalg.norm(after - before)
    np.testing.assert_allclose(plane[:, 3], middle, atol=0.01)
    user.click("resetViewsButton")
    assert view.GetOrientation() == "Sagittal"


@scenario
def a_pick_far_from_the_tree_selects_nothing(user_at):
    user = named(user_at)
    user.click("pickButton")
    user.click_in_a_view(labels_of(user.panel.results["markups"])["Trachea"] + (40, 0, 0))
    assert user.read("statusLabel") == "There is no branch at that point." and "highlight" not in user.panel.results


@scenario
def a_click_on_a_target_gives_its_route(user_at):
    user = named(user_at)
    user.click("placeTargetButton")
    user.click_in_a_view(labels_of(user.panel.results["markups"])["RB1"])
    assert "RUL, right upper lobe bronchus" in user.read("routeLabel")
    diameters = slicer.util.arrayFromTableColumn(user.panel.results["route_diameters"], "diameter_mm")
    assert 12 < diameters[:20].mean() < 22 and diameters[-1] < 8


@scenario
def a_study_is_reviewed_case_by_case(user_at):
    with TemporaryDirectory() as folder:
        folder = Path(folder).resolve()
        for seed in (0, 1):
            write_tree(folder / "trees" / f"case-{seed}.json", synthetic_airways(seed).tree)
        run_study([folder / "trees"], folder / "out")
        first, second = study_cases(folder / "out")
        assert first.lowest_confidence <= second.lowest_confidence
        user = user_at(LABELING)
        user.click("openStudyButton", folder / "out")
        user.wait()
        assert user.read("caseBox").startswith(f"1 of 2: {first.folder.name}")
        user.click_row("RB4")
        user.click("confirmButton")
        assert [one.name for one in read_corrections(first.folder)] == ["RB4"]
        user.click("nextCaseButton")
        user.wait()
        assert user.panel.case.name == second.folder.name and user.read("caseBox").startswith("2 of 2")
        assert not any(
            first.folder.name in (node.GetName() or "") for node in nodes_of(slicer.mrmlScene, "vtkMRMLNode")
        )
        user.choose("caseBox", "1 of 2")
        user.wait()
        assert ["RB4", "pinned"] in [row[::2] for row in user.rows()]
        while "being updated" in user.read("correctionsLabel"):
            time.sleep(0.05)
        with (folder / "out" / "bronchi.csv").open(encoding="utf-8-sig") as file:
            pinned = [
                (row["folder"], row["bronchus"]) for row in csv.DictReader(file) if row["pinned"].lower() == "true"
            ]
        assert pinned == [(first.folder.name, "RB4")], user.read("correctionsLabel")


@scenario
def one_click_names_a_ct_and_edits_to_its_segmentation_are_kept(user_at):
    user = user_at(LABELING)
    ct = load_sample_ct()
    user.apply()
    assert "Bronchi named" in user.read("summaryLabel"), user.read("statusLabel")
    assert_true_lobes(user.panel.results["markups"])
    assert user.backgrounds() == {ct} and ct.GetDisplayNode().GetLevel() == -500
    segmentation, before = user.panel.selection.airways.node, len(user.logic.analysis(ct).tree)
    assert list(segment_names(segmentation)) == ["Airways", "Right lung", "Left lung"]
    assert "for lungs of" in user.read("detailsLabel") and "Pi10" in user.read("detailsLabel")
    user.click_row("RB10")
    analysis = user.logic.analysis(ct)
    section = analysis.walls.section(analysis.naming.names.index("RB10"))
    contours = slicer.util.arrayFromModelPoints(user.panel.results["highlight_contours"])
    assert "wall" in user.read("selectedLabel") and np.abs((contours - section.centre) @ section.normal).max() < 0.6

    tip = max(branch for branch, segment in enumerate(analysis.naming.segments) if segment == "LB9")
    user.click("placeTargetButton")
    user.click_in_a_view(analysis.tree.ends[tip] + (0, 0, -4))
    assert user.read("routeLabel").startswith("The target is in LB9")
    user.click("lungSegmentsCheck")
    user.wait()
    lung = read_lungs(user.panel.results["lung_segments"], "Lung LB9")
    assert lung.contains(analysis.tree.ends[tip] + (0, 0, -4)) and 50 < lung.volume_mm3 / 1000 < 600

    with TemporaryDirectory() as folder:
        details = user.read("detailsLabel")
        user.click("resetViewsButton")  # Slicer logs an error on loading any scene with an oblique slice
        slicer.mrmlScene.RemoveNode(user.panel.results["lung_segments"])
        save_and_reload(slicer.mrmlScene, Path(folder, "scene.mrb"))
    user, ct = user_at(LABELING), slicer.mrmlScene.GetFirstNodeByName(ct.GetName())
    user.click("applyButton")
    assert not user.panel.watcher.job and user.read("detailsLabel") == details
    segmentation = user.panel.selection.airways.node
    voxels = voxels_of(segmentation)
    voxels[: len(voxels) // 2][voxels[: len(voxels) // 2] == 1] = 0
    segmentation.GetSegmentation().GetLayerDataObject(0).Modified()
    assert user.logic.is_stale(ct)
    user_at("AirwayTreeHMM").logic.process(ct)
    assert len(user.logic.analysis(ct).tree) < before and user.logic.case(ct).inputs.airways is segmentation
