import numpy as np
import pytest
import slicer
from scipy.spatial import KDTree

from airwaytree.errors import InputError
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from Testing.scene.fixtures import (
    TILT,
    add_segmentation,
    erase_lowest_slices,
    labels_of,
    node_ids,
    put_under_transform,
)

names, rules = NamesLogic(), RulesLogic()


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
    np.testing.assert_allclose(swapped["RB4a"] + swapped["RB4b"], first["RB5a"] + first["RB5b"])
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
        (lambda: names.process(node, lungs=node), "holds only"),
        (lambda: names.colour_by(node, "rule"), "choices are: segment, lobe"),
    ]:
        with pytest.raises(InputError, match=message):
            request()
        assert names.case(node).choices == choices


def middle_of(node, name):
    """A label is no landmark here: it slides along its bronchus as the tree turns."""
    analysis = names.analysis(node)
    return analysis.tree.points_at([0.5])[analysis.naming.names.index(name), 0]


def test_corrections_outlast_an_edit_a_move_and_hardening(scene):
    node = add_segmentation()
    markups = names.process(node)["markups"]
    was_rb5 = middle_of(node, "RB5")
    names.swap(node, "RB4", "RB5")
    assert not names.is_stale(node)

    erase_lowest_slices(node)
    assert names.is_stale(node)
    with pytest.raises(InputError, match="Press Apply first"):
        names.start_adding_to_atlas(node, "never-written.npz")
    assert names.process(node)["markups"] is markups and not names.is_stale(node)
    np.testing.assert_allclose(middle_of(node, "RB4"), was_rb5, atol=1)

    put_under_transform(node, TILT)
    assert names.is_stale(node)
    names.process(node)
    np.testing.assert_allclose(middle_of(node, "RB4"), (TILT @ [*was_rb5, 1])[:3], atol=2)
    node.HardenTransform()
    assert not names.is_stale(node)
    names.process(node)
    np.testing.assert_allclose(middle_of(node, "RB4"), (TILT @ [*was_rb5, 1])[:3], atol=2)


def test_results_that_a_user_deleted_come_back_with_the_corrections(scene):
    node = add_segmentation()
    names.process(node)
    corrected = names.swap(node, "RB4", "RB5")
    labels = labels_of(corrected["markups"])
    hierarchy = scene.GetSubjectHierarchyNode()
    hierarchy.RemoveItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(corrected["model"])))
    assert not names.results(node)
    np.testing.assert_equal(labels_of(names.process(node)["markups"]), labels)
