import json
import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree import InputError, __version__
from airwaytree.cli.main import main
from airwaytree.labeling.atlas import BUNDLED
from airwaytree.rules import bundled_model
from airwaytree.study import Settings, run_study
from Testing.study.helpers import rows_of, save_tree, statuses


def test_bad_cases_get_a_row_and_a_line_and_stop_no_other(inputs, out, mask, capsys):
    shutil.copy(mask, inputs)
    (inputs / "cut.nii.gz").write_bytes(mask.read_bytes()[:2000])
    (inputs / "damaged.json").write_text('{"space": "RAS", "bran')
    sitk.WriteImage(sitk.Image([8, 8, 8], sitk.sitkUInt8), str(inputs / "empty.nrrd"))
    assert main(["analyze", str(inputs), "--out", str(out), "--workers", "2"]) == 1
    rows = {row["case"]: row for row in rows_of(out / "cohort.csv")}
    failed = {"cut": "cut.nii.gz", "damaged": "damaged.json", "empty": "empty.nrrd"}
    assert {case for case, row in rows.items() if row["status"] == "ok"} == {"a", "b", "scan"}
    errors = capsys.readouterr().err.splitlines()
    assert len(errors) == 3
    for (case, file), line in zip(failed.items(), errors, strict=True):
        assert file in rows[case]["reason"] and file in line
    written = {
        "tree.json",
        "branches.csv",
        "bifurcations.csv",
        "stenoses.csv",
        "labels.seg.nrrd",
        "airwaytree-record.json",
    }
    assert {path.name for path in (out / "scan").iterdir()} == written | {"corrections.json", "airwaytree-rows.json"}


def test_a_folder_scan_skips_what_is_neither_mask_nor_tree(inputs, out):
    (inputs / "notes.txt").write_text("notes")
    (inputs / "a.sidecar.json").write_text('{"Modality": "CT"}')
    (inputs / "._a.json").write_bytes(b"\0\5\26\7")
    ct = np.random.default_rng(0).normal(-400, 400, (24, 24, 24)).astype(np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(ct), str(inputs / "ct.nii.gz"))
    for expected in ("done", "current"):
        study = run_study([inputs], out)
        assert statuses(study) == [expected] * 2
        assert "a.sidecar.json, notes.txt" in study.remarks[0] and "ct.nii.gz is a CT" in study.remarks[1]
    assert statuses(run_study([inputs / "ct.nii.gz"], out)) == ["failed"]


def test_a_rerun_redoes_just_what_has_changed(inputs, out, trees, monkeypatch):
    assert statuses(run_study([inputs], out)) == ["done", "done"]
    assert statuses(run_study([inputs], out)) == ["current", "current"]
    os.utime(inputs / "a.json", (0, 0))
    assert statuses(run_study([inputs], out)) == ["current", "current"]
    save_tree(inputs / "b.json", trees[2])
    assert statuses(run_study([inputs], out)) == ["current", "done"]
    assert float(rows_of(out / "cohort.csv")[1]["total_length_mm"]) == pytest.approx(trees[2].lengths.sum(), abs=0.1)
    (out / "a" / "branches.csv").unlink()
    assert statuses(run_study([inputs], out)) == ["done", "current"]
    model = replace(bundled_model(), means_deg=bundled_model().means_deg + 1)
    for settings in (Settings(height_cm=170), Settings(model=model), Settings()):
        assert statuses(run_study([inputs], out, settings)) == ["done", "done"]
    monkeypatch.setattr("airwaytree.study.digests.__version__", "99")
    assert statuses(run_study([inputs], out)) == ["done", "done"]


def test_a_change_behind_a_detached_header_is_noticed(tmp_path, out, mask):
    sitk.WriteImage(sitk.ReadImage(str(mask)), str(tmp_path / "scan.mhd"))
    assert statuses(run_study([tmp_path / "scan.mhd"], out)) == ["done"]
    voxels = tmp_path / "scan.raw"
    before = voxels.stat()
    voxels.write_bytes(bytes(before.st_size))
    os.utime(voxels, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statuses(run_study([tmp_path / "scan.mhd"], out)) == ["failed"]


def test_inputs_with_one_file_name_keep_their_own_folders_in_any_order_and_across_runs(tmp_path, out, trees):
    paths = [save_tree(tmp_path / site / "airway.json", tree) for site, tree in zip("xyz", trees, strict=True)]

    def folders(inputs, out):
        return {result.case.source: result.folder.name for result in run_study(inputs, out).cases}

    together = folders(paths[:2], out)
    assert together == {paths[0]: "x_airway", paths[1]: "y_airway"} == folders(paths[1::-1], tmp_path / "reversed")
    assert folders(paths[1:2], out) == {paths[1]: "y_airway"}
    assert [folders([path], tmp_path / "one-by-one")[path] for path in paths] == ["airway", "y_airway", "z_airway"]


def test_moved_inputs_find_their_results_again(inputs, out, tmp_path):
    run_study([inputs], out)
    study = run_study([inputs.rename(tmp_path / "elsewhere")], out)
    assert [(result.folder.name, result.outcome.status) for result in study.cases] == [
        ("a", "current"),
        ("b", "current"),
    ]


@pytest.mark.parametrize("below", [".", "results"])
def test_results_inside_the_input_folder_are_never_taken_for_inputs(inputs, mask, below):
    (inputs / "scan").mkdir()
    shutil.copy(mask, inputs / "scan")  # with out == inputs, its results are written beside it
    assert statuses(run_study([inputs], inputs / below)) == ["done"] * 3
    assert statuses(run_study([inputs], inputs / below)) == ["current"] * 3
    assert statuses(run_study([inputs], inputs / "second")) == ["done"] * 3
    assert (inputs / "scan" / mask.name).read_bytes() == mask.read_bytes()


def test_every_result_says_what_made_it(inputs, out):
    run_study([inputs], out, Settings(height_cm=181))
    made_by = json.loads((out / "a" / "tree.json").read_text())["made_by"]
    row = rows_of(out / "cohort.csv")[0]
    assert made_by["version"] == row["version"] == __version__
    assert made_by["settings"]["height_cm"] == float(row["height_cm"]) == 181
    assert made_by["atlas"] == row["atlas"] and made_by["model"] == row["model"]


def test_mistakes_in_the_command_are_refused_before_anything_is_written(inputs, out, tmp_path, capsys):
    for mistake in (["--method", "best"], ["--height", "1.7"], ["--model", "none.json"], ["--lung-mask", "x.nii"]):
        assert main(["analyze", str(inputs), "--out", str(out), *mistake]) == 1
        assert len(capsys.readouterr().err.splitlines()) == 1
    (tmp_path / "nothing").mkdir()
    with pytest.raises(InputError, match="no masks, CTs or trees"):
        run_study([tmp_path / "nothing"], out)
    assert not out.exists()


def test_the_command_writes_a_scene_that_knows_its_atlas(mask, out, tmp_path):
    pytest.importorskip("slicer")
    atlas = shutil.copy(BUNDLED, tmp_path / "our-own.npz")
    assert main(["analyze", str(mask), "--out", str(out), "--scene", "--atlas", str(atlas)]) == 0
    with zipfile.ZipFile(out / "scan" / "scene.mrb") as scene:
        files = {Path(name).suffix: name for name in scene.namelist()}
        assert ".nrrd" in files and b"our-own.npz" in scene.read(files[".mrml"])


def test_progress_lines_count_the_cases(inputs, out, capsys):
    main(["analyze", str(inputs / "a.json"), "--out", str(out), "--progress-lines"])
    assert capsys.readouterr().out.splitlines()[:2] == ["progress 0 1 Starting", "progress 1 1 a"]
