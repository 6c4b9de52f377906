import numpy as np

from airwaytree.scene.logic.rules import RulesLogic
from Testing.scene.fixtures import (
    add_labelmap,
    add_point,
    add_segmentation,
    lung_image,
    mask_image,
    put_under_transform,
)


def test_one_patients_orientation_and_lungs_do_not_carry_over_to_the_next(user):
    add_labelmap(lung_image(), "Lungs")
    put_under_transform(user.panel.selection.airways.node, np.diag([-1, 1, 1, 1]))
    user.choose("lungSelector", "Lungs")
    user.apply()
    assert not [row for row in user.rows() if row[0]] and "No names were given" in user.read("summaryLabel")
    user.choose("orientationBox", "Situs inversus")
    assert user.rows() and "lungs of 7.68 L" in user.read("detailsLabel")

    add_segmentation(mask_image(), "Next")
    user.choose("inputSelector", "Next")
    assert (
        user.find("orientationBox").currentText() == "Header: as the image says"
        and user.panel.selection.lungs.node is None
    )
    assert not user.rows()
    user.choose("inputSelector", "Case")
    assert (
        user.find("orientationBox").currentText() == "Situs inversus"
        and user.panel.selection.lungs.node.GetName() == "Lungs"
    )


def test_the_views_never_show_another_patient_than_the_panel(user):
    first = [user.panel.results[role] for role in ("model", "markups", "segmentation")]
    second = add_segmentation(name="Next")
    user.choose("inputSelector", "Next")
    assert not any(node.GetDisplayVisibility() for node in first)

    rules = RulesLogic().process(second)["model"]
    user.choose("inputSelector", "Case")
    assert all(node.GetDisplayVisibility() for node in first) and not rules.GetDisplayVisibility()
    user.choose("inputSelector", "Next")
    assert rules.GetDisplayVisibility() and not any(node.GetDisplayVisibility() for node in first)


def test_one_patients_message_and_nodule_do_not_carry_over_to_the_next(user):
    add_point((0, 0, 0), "Nodule")
    add_segmentation(name="Next")
    user.choose("targetSelector", "Nodule")
    user.apply()
    assert user.find("routeButton").isEnabled()
    user.click_row("Trachea")
    user.click("deleteButton")
    assert user.read("statusLabel")
    user.choose("inputSelector", "Next")
    assert not user.read("statusLabel") and user.find("targetSelector").currentNode() is None
