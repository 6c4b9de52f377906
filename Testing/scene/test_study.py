"""Slicer and the command share a case's corrections.json."""

import csv
import json
import shutil

import pytest
import SimpleITK as sitk

from airwaytree.errors import InputError
from airwaytree.scene import write_scene_file
from airwaytree.scene.case import SceneCase
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.names import NamesLogic
from airwaytree.scene.logic.study import corrections_file, study_cases
from airwaytree.study import read_corrections, run_study
from Testing.scene.fixtures import add_segmentation, mask_image

logic = NamesLogic()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    sitk.WriteImage(mask_image(), folder / "a.nii.gz")
    run_study([folder / "a.nii.gz"], folder / "out", write_scene=write_scene_file)
    return folder


@pytest.fixture
def study(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def add_sentence(path, sentence):
    document = json.loads(path.read_text()) if path.exists() else {"corrections": []}
    path.write_text(json.dumps(document | {"corrections": [*document["corrections"], sentence]}))


def pinned_in_tables(study):
    run_study([study / "a.nii.gz"], study / "out")
    with (study / "out/bronchi.csv").open(encoding="utf-8-sig") as file:
        return {row["bronchus"] for row in csv.DictReader(file) if row["pinned"].lower() == "true"}


def test_a_correction_in_a_studys_scene_reaches_its_tables_and_loses_nobody_elses(scene, original, study):
    path = study / "out/a/corrections.json"
    assert scene.ReadFromMRB(str(study / "out/a/scene.mrb"), True)
    node = SceneCase.all(scene)[0].node
    logic.rename(node, "LB6", "LB6")
    add_sentence(path, "RB4 is RB5")
    logic.rename(node, "RB1", "RB1")
    assert logic.analysis(node).naming.pinned.sum() == 3 and "RB4 is RB5" in path.read_text()
    assert pinned_in_tables(study) == {"LB6", "RB5", "RB1"}

    logic.undo(node)
    logic.undo(node)
    with pytest.raises(InputError, match="no correction"):
        logic.undo(node)
    assert json.loads(path.read_text())["corrections"] == ["RB4 is RB5"]
    path.write_text('{"corrections": []}')
    logic.process(node)
    assert not logic.analysis(node).corrections and not read_corrections(original / "out/a")


def test_a_scene_saved_elsewhere_keeps_its_file_and_one_in_another_cases_folder_gets_none(scene, study, tmp_path):
    assert scene.ReadFromMRB(str(study / "out/a/scene.mrb"), True)
    path = corrections_file(SceneCase.all(scene)[0])
    assert scene.WriteToMRB(str(tmp_path / "mine.mrb")) and scene.ReadFromMRB(str(tmp_path / "mine.mrb"), True)
    assert corrections_file(SceneCase.all(scene)[0]) == path == study / "out/a/corrections.json"

    tree = json.loads((study / "out/a/tree.json").read_text())
    for branch in tree["branches"]:
        branch["points"] = [[r + 9, a, s] for r, a, s in branch["points"]]
    (study / "out/a/tree.json").write_text(json.dumps(tree))
    assert corrections_file(SceneCase.all(scene)[0]) is None


def test_a_case_opened_from_its_folder_can_have_an_earlier_deletion_undone(scene, study):
    add_sentence(study / "out/a/corrections.json", "delete RB7")
    run_study([study / "a.nii.gz"], study / "out")
    (case,) = study_cases(study / "out")
    node = logic.start_opening(case.folder).wait()["model"]
    stored = json.loads((case.folder / "tree.json").read_text())["branches"]
    assert len(logic.analysis(node).tree) == len(stored)
    logic.undo(node)
    assert len(logic.analysis(node).tree) > len(stored) and not read_corrections(case.folder)
    with pytest.raises(InputError, match=r"no cohort\.csv"):
        study_cases(study)


def test_corrections_are_saved_and_loaded_and_the_last_of_a_repeated_one_wins(scene, tmp_path):
    node, path = add_segmentation(), tmp_path / "corrections.json"
    logic.process(node)
    branch = int(logic.analysis(node).tree.ids[logic.analysis(node).naming.names.index("RB9")])
    for name in ("RB8", "RB10", "RB8"):
        logic.rename(node, branch, name)
    add_sentence(path, "LB6 is LB6")
    logic.save_corrections(node, path)
    assert [one.name for one in read_corrections(path, logic.analysis(node))] == ["LB6", "RB10", "RB8"]

    other = add_segmentation(name="Again")
    logic.process(other)
    logic.load_corrections(other, path)
    naming = logic.analysis(other).naming
    assert {name for name, pinned in zip(naming.names, naming.pinned, strict=True) if pinned} == {"LB6", "RB8"}


def test_a_study_without_its_inputs_keeps_its_results_when_slicer_updates_it(study):
    run_study([study / "a.nii.gz"], study / "out")
    (study / "a.nii.gz").unlink()
    add_sentence(study / "out/a/corrections.json", "RB4 is RB5")
    before = {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="results stay as they are"):
        Job("update_study", str, folder=str(study / "out")).wait()
    assert before == {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}
