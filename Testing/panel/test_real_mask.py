import numpy as np
import slicer

from airwaytree.labeling.nomenclature import SEGMENTS
from airwaytree.study import analyze
from Testing.scene.fixtures import column, labels_of, save_and_reload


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
    assert "taken to be: airway" in user.read("summaryLabel")
    assert {row[0] for row in user.rows()} == set(analyze(path).naming.names) - {None}
