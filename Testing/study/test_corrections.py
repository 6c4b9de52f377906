"""A case's corrections.json."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from airwaytree.cli.main import main
from airwaytree.study import analyze, load_trees, read_corrections, run_study, write_corrections
from airwaytree.tree import Correction, read_stored_tree
from Testing.fuzzing import read_or_refuse, with_odd_values
from Testing.study.helpers import (
    branches_named,
    contents,
    edit,
    pin_by_hand,
    pinned,
    rows_of,
    save_mask,
    say,
    statuses,
)


@pytest.fixture
def source(inputs):
    return inputs / "a.json"


@pytest.fixture
def case(source, out):
    run_study([source], out)
    return out / "a"


def test_a_sentence_keeps_its_branch_through_reruns_and_a_new_segmentation(tmp_path, out, mask, trees):
    source, case = Path(shutil.copy(mask, tmp_path)), out / "scan"
    run_study([source], out)
    was_rb4, first = branches_named(case, "RB4"), analyze(case)
    place = first.tree.ends[first.naming.names.index("RB4")]
    said = say(case, "RB4 is RB5")
    assert "Pinned names applied: 1." in run_study([source], out).remarks[0]
    assert branches_named(case, "RB5") == was_rb4
    assert statuses(run_study([source], out)) == ["current"]

    save_mask(source, trees[0], spacing=0.9)
    assert statuses(run_study([source], out)) == ["done"]
    stored = read_stored_tree(case / "tree.json")
    assert stored.tree.ends[stored.columns["name"].index("RB5")] == pytest.approx(place, abs=2)
    assert (case / "corrections.json").read_bytes() == said
    assert [path.name for path in case.glob("tree*")] == ["tree.json"]


def test_sentences_speak_of_the_result_that_their_writer_saw(case, source, out):
    rb4, rb5, before = branches_named(case, "RB4"), branches_named(case, "RB5"), rows_of(case / "branches.csv")
    say(case, "RB4 is RB5", "RB5 is RB4")  # together, a swap
    run_study([source], out)
    assert (branches_named(case, "RB5"), branches_named(case, "RB4")) == (rb4, rb5)
    say(case, "rb4  is rb5.", "RB5 is RB4", "Delete RB4")  # the branch that is called so now
    run_study([source], out)
    assert not set(rb5) & {row["branch"] for row in rows_of(case / "branches.csv")}
    say(case)
    assert "deletion-taken-back" in dict(analyze(case).notes)
    run_study([source], out)
    assert rows_of(case / "branches.csv") == before


def test_every_reader_of_a_case_sees_a_correction_before_the_next_run(case, out, capsys):
    (was_rb4,), first = branches_named(case, "RB4"), analyze(case)
    say(case, f"branch {was_rb4} is RB5")
    stored = load_trees(out)[0].stored
    assert str(stored.tree.ids[stored.columns["name"].index("RB5")]) == was_rb4
    assert analyze(case / "tree.json").naming.names == stored.columns["name"]
    target = first.tree.ends[first.naming.names.index("RB4")]
    assert main(["route", str(case), "--target", *map(str, target)]) == 0
    assert "RB5," in capsys.readouterr().out
    run_study([out], out.with_name("again"))
    assert branches_named(out.with_name("again") / "a", "RB5") == [was_rb4]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [("RB4 = RB5", "is not understood"), ("RB4 is RB55", "RB55"), ("delete 9999", "no 9999"), (3, "point")],
)
def test_a_mistake_is_named_and_costs_no_earlier_correction(case, source, out, mistake, cause):
    was_rb4 = branches_named(case, "RB4")
    say(case, "RB4 is RB5")
    run_study([source], out)
    said = say(case, "RB4 is RB5", mistake)
    (failed,) = run_study([source], out).failed
    assert "Correction 2 in" in failed.outcome.message and cause in failed.outcome.message
    assert (case / "corrections.json").read_bytes() == said
    say(case, "RB4 is RB5", "LB4 is LB5")
    run_study([source], out)
    assert branches_named(case, "RB5") == was_rb4 and pinned(case) == {"RB5", "LB5"}


def test_a_script_adds_to_the_file_and_leaves_a_persons_words(case, source, out):
    (case / "corrections.json").write_text('{"reviewer": "first reader", "corrections": ["RB4 is RB5"]}')
    first = analyze(source)
    pin = Correction.at(first.tree, first.naming.names.index("LB4"), "name", "LB5")
    write_corrections(case, [*read_corrections(case), pin])
    document = json.loads((case / "corrections.json").read_text())
    assert document["reviewer"] == "first reader" and document["corrections"][0] == "RB4 is RB5"
    run_study([source], out)
    assert pinned(case) == {"RB5", "LB5"}


def test_an_edited_tree_gives_up_its_pins_and_is_kept(case, source, out):
    say(case, "LB4 is LB5")
    run_study([source], out)
    say(case)  # taken back, though the tree still lists it
    edit(case / "tree.json", "RB1", name="RB2")  # not pinned
    edited = pin_by_hand(case / "tree.json", "RB4", "RB5")
    (remark,) = run_study([source], out).remarks
    assert "only pinned names" in remark and list(contents(case / "kept").values()) == [edited]
    assert pinned(case) == {"RB5"} and [one.name for one in read_corrections(case)] == ["RB5"]
    assert statuses(run_study([source], out)) == ["current"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_folder_from_an_earlier_release_keeps_every_correction(release, tmp_path):
    """That release analyzed a synthetic tree three times. In between, tree.json and then tree-2.json were edited."""
    shutil.unpack_archive(Path(__file__).with_name(f"corrected-{release}.zip"), tmp_path)
    case = tmp_path / "out" / "a"
    edited = {(case / name).read_bytes() for name in ("tree.json", "tree-2.json")}

    def corrected():
        rows = rows_of(case / "branches.csv")
        return {row["branch"]: row["name"] if row["pinned"] == "True" else None for row in rows}

    before = corrected()
    assert set(before.values()) == {None, "RB5", "LB5"}
    unmigrated = analyze(case)
    assert unmigrated.naming.pinned.sum() == 2 and len(unmigrated.tree) == len(before)
    for expected in ("done", "current"):
        assert statuses(run_study([tmp_path / "a.json"], tmp_path / "out")) == [expected]
    assert corrected() == before
    assert [path.name for path in case.glob("tree*")] == ["tree.json"]
    assert set(contents(case / "kept").values()) == edited
    assert sorted(one.name or one.action for one in read_corrections(case)) == ["LB5", "RB5", "delete"]


VERSION_1 = """{"format_version": 1, "corrections": [
    "RB4 is RB5", "delete branch 7", {"action": "name", "point": [1.5, 2, 3], "name": "LB6"}
]}"""


def test_any_damage_to_the_file_gives_corrections_or_a_clear_refusal(case):
    path, rng, read = case / "corrections.json", np.random.default_rng(0), []
    path.write_text(VERSION_1)
    assert [one.name or one.action for one in read_corrections(path)] == ["RB5", "delete", "LB6"]
    for _ in range(150):
        text = json.dumps(with_odd_values(json.loads(VERSION_1), rng))
        path.write_text(text[: rng.integers(3 * len(text))])
        read.append(read_or_refuse(read_corrections, path))
    assert None in read and any(read)


def test_written_corrections_read_back_the_same(tmp_path):
    rng = np.random.default_rng(0)
    for count in rng.integers(0, 6, 20):
        names = rng.choice([None, "RB4", "LB1+2a", "RB*"], count)
        points = map(tuple, rng.normal(0, 100, (count, 3)).tolist())
        wanted = [Correction("name" if name else "delete", at, name) for name, at in zip(names, points, strict=True)]
        write_corrections(tmp_path, wanted)
        assert read_corrections(tmp_path) == wanted
