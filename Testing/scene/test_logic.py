from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import BRONCHI, describe
from airwaytree.scene import worker
from airwaytree.scene.inputs import read_airways, segment_names
from airwaytree.scene.name_results import review_table
from airwaytree.scene.names_logic import NamesLogic
from airwaytree.scene.rules_logic import RulesLogic
from airwaytree.study import analyze, analyze_tree
from airwaytree.synthetic import synthetic_airways
from Testing.scene.fixtures import (
    add_labelmap,
    add_point,
    add_segmentation,
    column,
    erase_lowest_slices,
    labels_of,
    lung_image,
    mask_image,
    node_ids,
    put_under_transform,
    save_and_reload,
    voxels_of,
)

names, rules = NamesLogic(), RulesLogic()
MIRROR = np.diag([-1.0, 1, 1, 1])
TILT = np.eye(4)
TILT[:3] = np.column_stack([Rotation.from_euler("zx", (12, 8), degrees=True).as_matrix(), (400, -90, 700)])


def assert_true_lobes(markups, matrix=None, within_mm=3):
    """Each lobar bronchus's label is on that bronchus of the synthetic tree."""
    truth, found = synthetic_airways(), labels_of(markups)
    points = truth.tree.points if matrix is None else truth.tree.points @ matrix[:3, :3].T + matrix[:3, 3]
    for code in ("RMB", "LMB", "RUL", "RML", "LUL"):
        on_it = points[truth.tree.span(truth.columns["name"].index(code))]
        assert KDTree(on_it).query(found[code])[0] < within_mm, code


def test_both_modules_share_one_tree_and_one_folder_and_leave_the_input_alone(scene, monkeypatch):
    node = add_segmentation()
    voxels, times = voxels_of(node).copy(), (node.GetSegmentation().GetMTime(), node.GetDisplayNode().GetMTime())
    counts = [scene.GetNumberOfNodes()]
    of_rules = rules.process(node)
    counts.append(scene.GetNumberOfNodes())
    monkeypatch.delattr(worker, "extract")
    of_names = names.process(node, node.GetSegmentation().GetNthSegmentID(0))
    counts.append(scene.GetNumberOfNodes())

    assert np.diff(counts).max() < 20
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


def test_the_scene_says_what_the_library_does(scene):
    node, expected = add_labelmap(mask_image()), analyze(mask_image())
    of_rules, of_names = rules.process(node), names.process(node)
    np.testing.assert_allclose(
        column(of_rules["bifurcations"], "phi_deg"), expected.bifurcations.angles[:, 2], atol=0.05
    )
    positions = slicer.util.arrayFromMarkupsControlPoints(of_rules["markups"])
    np.testing.assert_allclose(positions, expected.bifurcations.positions, atol=1e-3)
    assert column(of_rules["branches"], "name") == [name or "" for name in expected.naming.names]
    assert sum(column(of_rules["angle_counts"], "alpha1")) == np.isfinite(expected.bifurcations.angles[:, 0]).sum()
    assert (
        set(column(of_names["table"], "name"))
        == set(labels_of(of_names["markups"]))
        == set(expected.naming.names) - {None}
    )
    assert of_names["pattern"].GetText().splitlines() == list(expected.naming.pattern)


def test_each_named_segment_holds_its_label_and_carries_terminology(scene):
    node = add_segmentation()
    nodes = names.process(node)
    segments, total = segment_names(nodes["segmentation"]), 0
    for key, name in segments.items():
        mask = read_airways(nodes["segmentation"], key)
        total += len(mask)
        if key in BRONCHI and key in (labels := labels_of(nodes["markups"])):
            assert name == describe(key)
            voxel = np.linalg.solve(mask.ijk_to_ras, [*labels[key], 1])[:3]
            assert np.abs(mask.ijk.T - voxel).max(axis=1).min() < 1.5, key
    assert total == np.count_nonzero(voxels_of(node)) and len(segments) > 20
    assert "SCT^70074004^" in nodes["segmentation"].GetSegmentation().GetSegment("RMB").GetTerminology()


def test_doubtful_names_come_first():
    analysis = analyze_tree(synthetic_airways().tree)
    doubts = {"LB6": 0.4, "RB4": 0.8}
    confidence = np.array([doubts.get(name, 0.95) for name in analysis.naming.names])
    table = review_table(replace(analysis, naming=replace(analysis.naming, confidence=confidence)))
    assert table["name"][:4] == ["LB6", "RB4", "Trachea", "RMB"]
    assert table["status"][:3] == ["doubtful", "doubtful", ""]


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


def test_the_save_dialog_would_see_that_a_correction_changed_every_result(scene, tmp_path):
    node = add_segmentation()
    rules.process(node)
    names.process(node)
    stored = {role: one for role, one in names.case(node).results().items() if one.IsA("vtkMRMLStorableNode")}
    stored = {role: one for role, one in stored.items() if one.AddDefaultStorageNode() and one.GetStorageNode()}
    for role, one in stored.items():
        one.GetStorageNode().SetFileName(
            str(tmp_path / f"{role}.{one.GetStorageNode().GetDefaultWriteFileExtension()}")
        )
        assert one.GetStorageNode().WriteData(one) and not one.GetHideFromEditors()
    names.delete(node, "RB7")
    assert [role for role, one in stored.items() if not one.GetModifiedSinceRead()] == [] and len(stored) > 10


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


def test_corrections_show_in_both_modules_and_can_be_undone(scene):
    node = add_segmentation()
    branches = rules.process(node)["branches"]
    nodes = names.process(node)
    first, rows = labels_of(nodes["markups"]), branches.GetNumberOfRows()

    curve, (route, _) = names.centerline(node, "RB4"), names.route(node, first["RB4"])
    names.swap(node, "RB4", "rb 5")
    assert KDTree(slicer.util.arrayFromMarkupsCurvePoints(curve)).query(first["RB5"])[0] < 0.5
    assert "RB5," in route.GetDescription() and route.GetScene()
    swapped = labels_of(nodes["markups"])
    np.testing.assert_allclose([swapped["RB4"], swapped["RB5"]], [first["RB5"], first["RB4"]])
    names.delete(node, "RB7")
    assert branches.GetNumberOfRows() < rows
    assert KDTree(names.analysis(node).tree.points).query(first["RB7"])[0] > 2

    names.undo(node)
    names.undo(node)
    assert branches.GetNumberOfRows() == rows
    np.testing.assert_equal(labels_of(nodes["markups"]), first)
    with pytest.raises(InputError, match="no correction"):
        names.undo(node)


def test_a_refused_request_changes_nothing(scene, tmp_path):
    node = add_segmentation()
    before = node_ids(scene)
    with pytest.raises(InputError, match=r"missing\.npz"):
        names.process(node, atlas=tmp_path / "missing.npz")
    assert node_ids(scene) == before
    names.process(node)
    choices = names.case(node).choices
    for request, message in [
        (lambda: names.delete(node, "Trachea"), "trachea cannot be deleted"),
        (lambda: names.rename(node, "RB4", "RB44"), "not a bronchus name"),
        (lambda: names.rename(node, 99999, "RB4"), "no branch number"),
        (lambda: names.swap(node, "RB4", "RB4"), "different names"),
        (lambda: names.process(node, method="guess"), "no naming method"),
        (lambda: names.process(node, lungs=node), "hold only"),
        (lambda: names.colour_by(node, "rule"), "choices are: segment, lobe"),
    ]:
        with pytest.raises(InputError, match=message):
            request()
        assert names.case(node).choices == choices


def test_corrections_outlast_an_edit_a_move_and_hardening(scene):
    node = add_segmentation()
    markups = names.process(node)["markups"]
    was_rb5 = labels_of(markups)["RB5"]
    names.swap(node, "RB4", "RB5")
    assert not names.is_stale(node)

    erase_lowest_slices(node)
    assert names.is_stale(node)
    with pytest.raises(InputError, match="Press Apply first"):
        names.start_adding_to_atlas(node, "never-written.npz")
    assert names.process(node)["markups"] is markups and not names.is_stale(node)
    np.testing.assert_allclose(labels_of(markups)["RB4"], was_rb5, atol=1)

    put_under_transform(node, TILT)
    assert names.is_stale(node)
    names.process(node)
    np.testing.assert_allclose(labels_of(markups)["RB4"], (TILT @ [*was_rb5, 1])[:3], atol=2)
    node.HardenTransform()
    assert not names.is_stale(node)
    names.process(node)
    np.testing.assert_allclose(labels_of(markups)["RB4"], (TILT @ [*was_rb5, 1])[:3], atol=2)


def test_everything_survives_save_and_reload(scene, tmp_path, monkeypatch):
    node = add_segmentation(name='Case <"1"> 100%; é')
    title = node.GetName()
    rules.process(node, lungs=add_labelmap(lung_image()))
    first = labels_of(names.process(node)["markups"])
    corrected = labels_of(names.swap(node, "RB4", "RB5")["markups"])
    roles, summary = set(names.case(node).results()), names.case(node).summary("names")
    assert "for lungs of 7.68 L" in summary

    save_and_reload(scene, tmp_path / "scene.mrb")
    node = scene.GetFirstNodeByName(title)
    assert set(names.case(node).results()) == roles and not names.is_stale(node)
    np.testing.assert_allclose(labels_of(names.results(node)["markups"])["RB4"], corrected["RB4"])
    assert np.isnan(column(rules.results(node)["bifurcations"], "phi_deg")[0])

    monkeypatch.delattr(worker, "extract")
    before = node_ids(scene)
    names.process(node)
    assert node_ids(scene) == before and names.case(node).summary("names") == summary
    np.testing.assert_allclose(labels_of(names.undo(node)["markups"])["RB4"], first["RB4"])


def test_results_that_a_user_deleted_come_back_with_the_corrections(scene):
    node = add_segmentation()
    names.process(node)
    corrected = names.swap(node, "RB4", "RB5")
    labels = labels_of(corrected["markups"])
    hierarchy = scene.GetSubjectHierarchyNode()
    hierarchy.RemoveItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(corrected["model"])))
    assert not names.results(node)
    np.testing.assert_equal(labels_of(names.process(node)["markups"]), labels)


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
    rules.process(node, root=add_point(tree.ends[-1]))
    names.process(node)
    assert np.linalg.norm(names.analysis(node).tree.starts[0] - tree.ends[-1]) < 5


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
