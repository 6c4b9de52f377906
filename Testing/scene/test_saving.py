import numpy as np

from airwaytree.scene import worker
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from Testing.scene.fixtures import (
    add_labelmap,
    add_segmentation,
    column,
    labels_of,
    lung_image,
    node_ids,
    save_and_reload,
)

names, rules = NamesLogic(), RulesLogic()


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
