import numpy as np
import pytest

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene import headless
from airwaytree.scene.display.labels import Overlay
from airwaytree.scene.display.names import show_subsegment_labels
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from Testing.scene.fixtures import add_segmentation, overlaps, save_and_reload
from Testing.scene.rendering import View

SIZE = 400
LEGEND = slice(SIZE * 5 // 6, None)


@pytest.fixture
def view(scene):
    view = View(headless.start(), (SIZE, SIZE))
    yield view
    view.close()


def columns_with(picture, rgb):
    """Where pixels have this hue and saturation, however they are lit."""
    pixels = picture / np.linalg.norm(picture, axis=2, keepdims=True).clip(min=1)
    return np.nonzero(pixels @ (rgb / np.linalg.norm(rgb)) > 0.9995)[1]


def test_lobes_have_their_colours_on_their_sides_before_and_after_a_reload(scene, view, tmp_path):
    node, logic = add_segmentation(), NamesLogic()
    logic.process(node)["markups"].SetDisplayVisibility(False)
    logic.colour_by(node, "lobe")
    before = view.picture()
    save_and_reload(scene, tmp_path / "scene.mrb")
    for picture in (before, view.picture()):
        for lobe in ("RUL", "RML", "RLL", "LUL", "LLL"):
            rgb = np.array(BRONCHI[lobe].rgb)
            columns = columns_with(picture[:, : LEGEND.start], rgb)
            assert len(columns) > 100, lobe
            assert (np.median(columns) < SIZE / 2) == lobe.startswith("R"), lobe  # seen from the front
            assert len(columns_with(picture[:, LEGEND], rgb)) > 10, lobe


def test_every_class_of_every_colouring_is_drawn_in_its_legend_colour(scene, view):
    node, logic = add_segmentation(), RulesLogic()
    logic.process(node)["markups"].SetDisplayVisibility(False)
    for key, colouring_of in logic.colourings.items():
        logic.colour_by(node, key)
        colouring, picture = colouring_of(logic.analysis(node)), view.picture()
        for index in np.flatnonzero(np.bincount(colouring.classes) >= 10):
            assert len(columns_with(picture[:, : LEGEND.start], np.array(colouring.legend[index][1]))) > 20, (
                key,
                index,
            )


@pytest.mark.parametrize("size", [(450, 310), (200, 120)])
def test_labels_never_overlap_and_the_doubtful_ones_are_never_left_out(scene, size):
    view = View(headless.start(), size)
    overlay = Overlay(view.renderer, view.node)
    nodes = NamesLogic().process(add_segmentation())
    markups, count = nodes["markups"], nodes["markups"].GetNumberOfControlPoints()
    nodes["model"].SetDisplayVisibility(False)  # it only takes time to draw
    show_subsegment_labels(markups, True)
    markups.SetNthControlPointSelected(markups.GetControlPointIndexByLabel("LB10"), False)
    for _turn in range(2):
        view.picture()
        boxes = overlay.boxes()
        assert "LB10?" in boxes and not overlaps(boxes, size)
        assert len(boxes) == count if size[0] > 400 else 10 < len(boxes) < count
        view.renderer.GetActiveCamera().Azimuth(70)
    overlay.close()
    view.close()
