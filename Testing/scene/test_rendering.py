import numpy as np
import pytest

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene import headless
from airwaytree.scene.files import load_sample
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.rules import RulesLogic
from Testing.scene.fixtures import add_segmentation, save_and_reload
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


def test_no_label_of_the_sample_is_much_hidden_by_others(scene):
    view = View(headless.start(), (920, 860))
    nodes = NamesLogic().process(load_sample())
    nodes["model"].SetDisplayVisibility(False)
    markups = nodes["markups"]
    shown = [i for i in range(markups.GetNumberOfControlPoints()) if markups.GetNthControlPointVisibility(i)]

    def picture_with(only):
        for index in shown:
            markups.SetNthControlPointVisibility(index, index == only)
        return view.picture()

    background = picture_with(None)
    covers = np.array([(picture_with(index) != background).any(axis=2) for index in shown])
    view.close()
    shared = covers.sum(axis=0) > 1
    assert len(shown) > 25 and max(shared[cover].mean() for cover in covers) < 0.3
