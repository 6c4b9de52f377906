import gc
import json
from pathlib import Path

import numpy as np
import pytest

from airwaytree.errors import InputError
from airwaytree.morphometry import measure_bifurcations, measure_branches
from airwaytree.tree import Correction, read_stored_tree, write_tree
from Testing.fuzzing import read_or_refuse, with_odd_values

VERSION_1 = Path(__file__).parent / "data" / "tree-v1.json"


@pytest.fixture
def read(tmp_path):
    def read(document):
        (tmp_path / "case.json").write_text(document if isinstance(document, str) else json.dumps(document))
        return read_stored_tree(tmp_path / "case.json")

    return read


@pytest.fixture
def document():
    return json.loads(VERSION_1.read_text())


def test_version_1_opens():
    stored = read_stored_tree(VERSION_1)
    assert stored.tree.ids.tolist() == [10, 11, 12]
    assert stored.tree.lengths.tolist() == [20, 20, 26]
    assert stored.tree.leaked.tolist() == [False, False, True]
    assert np.flatnonzero(stored.tree.bridged).tolist() == [5]
    assert stored.columns["name"] == ["Trachea", "RMB", None]
    assert stored.corrections == (Correction("name", (6, 0, -28), "RMB"),)  # once, though it is stored twice
    assert stored.header == {"case": "synthetic"}


def test_round_trip(tmp_path):
    old = read_stored_tree(VERSION_1)
    write_tree(tmp_path / "tree.json", old.tree, old.columns, old.corrections, old.header)
    new = read_stored_tree(tmp_path / "tree.json")
    for field in ("parents", "offsets", "points", "radii", "ids", "bridged", "leaked", "sections"):
        np.testing.assert_array_equal(getattr(new.tree, field), getattr(old.tree, field))
    assert (new.columns, new.corrections, new.header) == (old.columns, old.corrections, old.header)
    assert new.tree.notes == old.tree.notes


def test_a_pinned_branch_becomes_a_correction(read, document):
    del document["corrections"]
    assert read(document).corrections == (Correction("name", (6, 0, -28), "RMB"),)


def test_lps_is_turned_into_ras(read, document):
    stored = read(document | {"space": "lps"})
    assert stored.tree.ends[1].tolist() == [-12, 0, -36]
    assert stored.corrections == (Correction("name", (-6, 0, -28), "RMB"),)


def test_other_programs_habits(read):
    branches = [
        {"id": "2", "parent": 1.0, "points": [[0, 3, 10], [0, 9, 10]], "radii": 1.5},
        {"id": 1, "parent": -1, "points": [[0, 0, 0], [0, 0, 10]]},
        {"id": "left", "parent": "1", "points": [[4, 0, 10]]},
    ]
    tree = read({"space": "RAS", "branches": branches, "notes": "made by a script"}).tree
    assert tree.parents.tolist() == [-1, 0, 0]
    assert tree.lengths.tolist() == [10, 9, 4]
    assert tree.radii[tree.span(1)].tolist() == [1.5] * 3
    assert [note.flag for note in tree.notes] == ["branches-joined"]


@pytest.mark.parametrize(
    ("branch", "key", "value", "message"),
    [
        (0, "parent", 12, "cycle"),
        (1, "parent", 11, "cycle"),
        (1, "parent", 99, "parent 99"),
        (1, "parent", None, "both have no parent"),
        (2, "id", 11, "two branches have the id 11"),
        (2, "id", None, 'no "id"'),
        (1, "points", [], 'no list of "points"'),
        (1, "points", [[0, 0, -20], [1, 2]], '"points" of branch 11'),
        (1, "points", [[0, 0, -20], [1, 2, float("nan")]], "NaN"),
        (1, "points", [[0, 0, -20], [1, 2, None]], "branch 11 has a NaN"),
        (1, "points", [[0, 0, -20], [1, 2, 1e30]], '"points" of branch 11'),
        (1, "points", [[12, 0, -36], [0, 0, -20]], "proximal to distal"),
        (1, "points", [[0, 50, -20], [0, 60, -20]], "50.0 mm from its parent's end"),
        (1, "radii", [1], '"radii" of branch 11'),
        (1, "radii", [1, -1], '"radii" of branch 11'),
        (1, "name", None, '"pinned" branch needs a "name"'),
        (None, "corrections", [{"action": "paint", "point": [0, 0, 0]}], "the correction"),
        (None, "corrections", [{"action": "delete", "point": [0, 0]}], "the correction"),
        (None, "space", "IJK", "not a tree file"),
        (None, "format_version", 2, "Update"),
        (None, "branches", [{}] * 100_001, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(read, document, branch, key, value, message):
    (document if branch is None else document["branches"][branch])[key] = value
    with pytest.raises(InputError, match=rf"^case\.json .*{message}"):
        read(document)


def test_fuzz_gives_a_usable_tree_or_a_refusal(document, tmp_path):
    rng, path, opened = np.random.default_rng(0), tmp_path / "case.json", 0
    for _ in range(1000):
        path.write_text(json.dumps(with_odd_values(document, rng)))
        if stored := read_or_refuse(read_stored_tree, path):
            opened += 1
            assert np.isfinite(measure_branches(stored.tree).lengths).all()
            assert len(measure_bifurcations(stored.tree)) <= 1
            write_tree(tmp_path / "again.json", stored.tree, stored.columns, stored.corrections, stored.header)
    assert 100 < opened < 900
    assert gc.isenabled()


def test_a_branch_is_one_line_that_starts_with_its_names_and_a_typo_is_located(tmp_path, read):
    old = read_stored_tree(VERSION_1)
    write_tree(tmp_path / "tree.json", old.tree, old.columns)
    lines = (tmp_path / "tree.json").read_text().splitlines()
    numbers = [number for number, line in enumerate(lines) if '"points"' in line]
    assert [json.loads(lines[number].rstrip(","))["id"] for number in numbers] == [10, 11, 12]
    assert lines[numbers[1]].startswith('  {"id": 11, "parent": 10, "name": "RMB"')

    lines[numbers[1]] = lines[numbers[1]].replace('"RMB"', "LMB")
    place = f"line {numbers[1] + 1}, column {lines[numbers[1]].index('LMB') + 1}"
    with pytest.raises(InputError, match=rf"^case\.json .*{place} .*Correct it"):
        read("\n".join(lines))


@pytest.mark.parametrize("record", [None, 3, [], {"11": None}, {"11": []}, {"11": [{}]}, {"11": ["RMB"]}])
def test_a_damaged_record_of_the_written_labels_costs_no_pin(read, document, record):
    assert read(document | {"as_written": record}).corrections == (Correction("name", (6, 0, -28), "RMB"),)
