import numpy as np
import SimpleITK as sitk
import slicer

from airwaytree.labeling.nomenclature import SEGMENTS
from airwaytree.study import analyze
from Testing.scene.fixtures import add_labelmap, column, labels_of, save_and_reload


def test_both_panels_on_a_real_mask(real_data, scene, user_at, tmp_path):
    path = real_data / "masks" / "aeropath-1.nii.gz"
    slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    hmm = user_at("AirwayTreeHMM")
    hmm.apply()
    expected = analyze(path)
    assert column(hmm.panel.results["branches"], "segment") == [s or "" for s in expected.naming.segments]

    user = user_at("AirwayAtlasLabeling")
    user.apply()
    labels = labels_of(user.panel.results["markups"])
    assert len(set(labels) & set(SEGMENTS)) >= 17
    assert all(
        (point[0] > labels["Trachea"][0]) == (code[0] == "R") for code, point in labels.items() if code in SEGMENTS
    )
    user.click_row("RB4")
    user.choose("nameBox", "RB5,")
    user.click("swapButton")
    rows = user.rows()
    save_and_reload(scene, tmp_path / "scene.mrb")
    assert user.rows() == rows and not user.read("statusLabel")
    user.click("undoButton")
    np.testing.assert_allclose(labels_of(user.panel.results["markups"])["RB4"], labels["RB4"])
    user.click("reportButton", tmp_path / "report.html")
    user.wait()
    assert (tmp_path / "report.html").exists()


def test_the_airway_is_found_among_many_segments(real_data, scene, user_at):
    path = real_data / "awkward" / "many-segments.seg.nrrd"
    slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    user = user_at("AirwayAtlasLabeling")
    user.apply()
    assert "taken to be: airway" in user.read("detailsLabel")
    assert {row[0].rstrip("?") for row in user.rows()} >= set(analyze(path).naming.names) - {None}


def test_the_other_workflows_on_real_masks(real_data, scene, user_at, tmp_path):
    folder = real_data / "with-lobes" / "medrad-1"
    for path in (real_data / "masks" / "atm-002.nii.gz", folder / "airway.nii.gz", folder / "RLL.nii.gz"):
        add_labelmap(sitk.ReadImage(path), path.name)
    user = user_at("AirwayAtlasLabeling")
    user.choose("inputSelector", "airway")
    user.apply()
    tree = user.logic.analysis(user.panel.node).tree
    for click, then, said in [
        (lambda: user.click_row("RB6"), "curveButton", "Made the curve"),
        (lambda: user.click_row("RB9"), "renameButton", "Names changed"),
        (lambda: (user.click("pickButton"), user.click_in_a_view(tree.ends[-1])), "deleteButton", "Branches:"),
    ]:
        click()
        user.click(then)
        assert user.read("statusLabel").startswith(said)
    user.click("placeTargetButton")
    user.click_in_a_view(tree.ends[-9])
    user.click("routeButton")
    assert {"route", "curve.RB6"} <= set(user.panel.results) and len(user.panel.case.choices.steps) == 2
    user.click("addToAtlasButton", tmp_path / "mine.npz")
    user.wait()
    assert user.read("statusLabel").startswith("Added to")

    hmm = user_at("AirwayTreeHMM")
    hmm.choose("inputSelector", "atm-002")
    hmm.apply()
    hmm.type("rulesBox", "2")
    hmm.click("fitLoadedButton")
    hmm.wait()
    assert hmm.panel.model.provenance["trees"] == 2
    hmm.choose("lungSelector", "RLL")
    hmm.click("growButton")
    hmm.wait()
    assert hmm.panel.case.name == "Synthetic tree 0", hmm.read("statusLabel")
    assert hmm.panel.results["branches"].GetNumberOfRows() > 50
