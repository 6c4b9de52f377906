"""Whatever a user has put into the output folder survives every run."""

import json
import random
import shutil
from pathlib import Path

import pytest

from airwaytree import InputError
from airwaytree.study import Settings, analyze, load_trees, run_study, write_case
from airwaytree.study.folder import ResultFolder
from airwaytree.tree import Correction
from Testing.study.helpers import branches_named, contents, rows_of, save_tree, say, statuses


def test_a_deletion_saved_from_a_script_is_applied_once_to_each_extraction(out, mask):
    run_study([mask], out)
    first = analyze(mask)
    tip = int(first.tree.lengths[first.tree.child_counts == 0].argmin())
    tip = int((first.tree.child_counts == 0).nonzero()[0][tip])
    corrected = analyze(mask, corrections=[Correction.at(first.tree, tip, "delete")])
    assert len(corrected.tree) < len(first.tree)
    assert write_case(out / "scan", corrected) == []
    saved = (out / "scan" / "corrections.json").read_bytes()

    reopened = analyze(out / "scan" / "tree.json")
    assert len(reopened.tree) == len(corrected.tree)
    assert "correction-unmatched" not in dict(reopened.notes)
    run_study([mask], out)
    assert len(rows_of(out / "scan" / "branches.csv")) == len(corrected.tree)
    assert (out / "scan" / "corrections.json").read_bytes() == saved

    (kept,) = write_case(out / "scan", first)
    assert kept.read_bytes() == saved


def test_an_edit_that_broke_the_tree_fails_the_case_and_is_left_alone(inputs, out):
    run_study([inputs], out)
    (out / "a" / "tree.json").write_text('{"space": "RAS", "branches": [oops')
    study = run_study([inputs], out)
    assert statuses(study) == ["failed", "current"]
    assert "tree.json" in study.failed[0].outcome.message
    assert (out / "a" / "tree.json").read_text().endswith("oops")


def test_changed_and_foreign_files_are_kept_when_results_need_their_names(inputs, out):
    out.mkdir()
    (out / "cohort.csv").write_text("my own list")
    run_study([inputs], out)
    (out / "a" / "branches.csv").write_text("my comments")
    (out / "a" / "scene.mrb").write_text("my scene")
    assert statuses(run_study([inputs], out)) == ["current", "current"]
    study = run_study([inputs], out, Settings(height_cm=170))
    assert "branches.csv" in study.remarks[0]
    assert [path.read_text() for path in (out / "kept").iterdir()] == ["my own list"]
    assert [path.read_text() for path in (out / "a" / "kept").iterdir()] == ["my comments"]
    assert (out / "a" / "scene.mrb").read_text() == "my scene"


def test_results_of_a_case_that_now_fails_cannot_pass_for_current_ones(inputs, out, trees):
    run_study([inputs], out)
    before = (out / "a" / "tree.json").read_bytes()
    (inputs / "a.json").write_text("")
    assert statuses(run_study([inputs], out)) == ["failed", "current"]
    assert {path.name for path in (out / "a").iterdir()} == {"kept", "airwaytree-record.json", "corrections.json"}
    assert before in contents(out / "a" / "kept").values()
    assert {row["case"] for row in rows_of(out / "bronchi.csv")} == {"b"}
    assert [tree.case for tree in load_trees([out])] == ["b"]
    save_tree(inputs / "a.json", trees[0])
    assert statuses(run_study([inputs], out)) == ["done", "current"]
    assert (out / "a" / "tree.json").read_bytes() == before


def test_a_run_on_one_case_does_not_destroy_the_table_of_all(inputs, out):
    run_study([inputs], out)
    table = (out / "cohort.csv").read_bytes()
    assert "leaves out 1" in run_study([inputs / "a.json"], out).remarks[0]
    assert table in contents(out / "kept").values()
    assert statuses(run_study([inputs], out)) == ["current", "current"]


def write_stand_in_scene(path, analysis, case):
    path.write_text(str(len(analysis.tree)))


def refuse_scene(path, analysis, case):
    raise OSError(28, "No space left on device")


def test_an_optional_output_stays_while_it_is_true_and_goes_once_it_is_not(inputs, out, trees):
    run_study([inputs], out)
    before = contents(out / "a")
    assert statuses(run_study([inputs], out, write_scene=refuse_scene)) == ["failed", "failed"]
    assert contents(out / "a") == before
    assert statuses(run_study([inputs], out, write_scene=write_stand_in_scene)) == ["done", "done"]
    save_tree(inputs / "a.json", trees[2])
    run_study([inputs], out)
    assert not (out / "a" / "scene.mrb").exists() and (out / "b" / "scene.mrb").exists()


def test_an_input_is_never_replaced_by_results(inputs, out, mask):
    (inputs / "cohort.csv").write_text("mask\na.json\n")
    with pytest.raises(InputError, match="would be replaced"):
        run_study([inputs / "cohort.csv"], inputs)
    run_study([mask], out)
    labels = (out / "scan" / "labels.seg.nrrd").read_bytes()
    (inputs / "again.csv").write_text(f"case,mask\nagain,{out}/again/labels.seg.nrrd\n")
    shutil.copytree(out / "scan", out / "again", ignore=shutil.ignore_patterns("*.json"))
    assert statuses(run_study([inputs / "again.csv"], out)) == ["failed"]
    assert (out / "again" / "labels.seg.nrrd").read_bytes() == labels


def test_a_kill_between_any_two_file_operations_loses_nothing(inputs, tmp_path, trees, monkeypatch):
    class Killed(BaseException):
        pass

    source, start = inputs / "a.json", tmp_path / "start"
    run_study([source], start)
    save_tree(source, trees[2])
    run_study([source], tmp_path / "clean")
    real_replace = Path.replace
    for survived in range(100):
        out, calls = shutil.copytree(start, tmp_path / f"killed-{survived}"), iter(range(survived))

        def replace_until_killed(self, target, calls=calls):
            if next(calls, None) is None:
                raise Killed
            return real_replace(self, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_until_killed)
            try:
                run_study([source], out)
                break
            except Killed:
                pass
        run_study([source], out)
        assert contents(out) == contents(tmp_path / "clean")
    assert 8 < survived < 99


def test_no_damage_to_a_record_stops_a_run_or_costs_an_edit(inputs, tmp_path):
    start, chance = tmp_path / "start", random.Random(0)
    run_study([inputs / "a.json"], start)
    was_rb4 = branches_named(start / "a", "RB4")
    say(start / "a", "RB4 is RB5")
    run_study([inputs / "a.json"], start)
    for attempt in range(12):
        out = shutil.copytree(start, tmp_path / str(attempt))
        path = out / chance.choice(["a", "a", "."]) / "airwaytree-record.json"
        record = json.loads(path.read_text())
        record[chance.choice(list(record))] = chance.choice([None, 3, "x", [], [1], {}, {"../../in/a.json": "0"}])
        path.write_text(json.dumps(record)[: chance.choice([None, None, None, 40])])
        assert not run_study([inputs / "a.json"], out).failed
        assert branches_named(out / "a", "RB5") == was_rb4
        assert "RB4 is RB5" in (out / "a" / "corrections.json").read_text()


def test_a_version_1_record_still_tells_our_files_from_the_users(tmp_path):
    shutil.copy(Path(__file__).with_name("record-v1.json"), tmp_path / "airwaytree-record.json")
    (tmp_path / "branches.csv").write_bytes(b"")
    (tmp_path / "tree.json").write_bytes(b"edited")
    folder = ResultFolder(tmp_path)
    assert folder.is_ours("branches.csv") and folder.edited_trees() == [tmp_path / "tree.json"]
    assert folder.is_current("f1", ["branches.csv"]) and not folder.is_current("f2", [])


def test_a_corrected_case_keeps_its_folder_when_it_is_renamed(inputs, out):
    (inputs / "m.csv").write_text("case,mask\nfirst,a.json\nsecond,b.json\n")
    run_study(inputs / "m.csv", out)
    say(out / "first", "RB4 is RB5")
    (inputs / "a.json").rename(inputs / "c.json")
    (inputs / "m.csv").write_text("case,mask\none,c.json\ntwo,b.json\n")
    for expected in ("done", "current"):
        study = run_study(str(inputs / "m.csv"), out)
        assert [(result.folder.name, result.outcome.status) for result in study.cases] == [
            ("first", expected),
            ("two", expected),
        ]
    assert [row["case"] for row in rows_of(out / "bronchi.csv") if row["pinned"] == "True"] == ["one"]


def test_another_scan_at_the_same_path_never_gets_a_corrected_cases_folder(inputs, out, trees):
    (inputs / "m.csv").write_text("case,mask\nfirst,a.json\n")
    run_study(inputs / "m.csv", out)
    say(out / "first", "RB4 is RB5")
    before = contents(out / "first")
    save_tree(inputs / "a.json", trees[2])
    (inputs / "m.csv").write_text("case,mask\nsecond,a.json\n")
    assert run_study(inputs / "m.csv", out).cases[0].folder.name == "second"
    assert contents(out / "first") == before
