import random

import pytest

from airwaytree import InputError
from airwaytree.study import load_trees, manifest, run_study
from airwaytree.study.manifest import read_manifest
from Testing.fuzzing import read_or_refuse
from Testing.study.helpers import rows_of, statuses

CLEAN = """case,subject,visit,mask,labels,lung_mask,height,group
007,s1,1,a.nii,2-5,l/a.nii,172.5,Zo\u00eb
B,s1,2,b.nii,,,,
"""


def read(folder, text):
    (folder / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(folder / "m.csv")


def test_columns_are_read_and_paths_start_at_the_manifest(tmp_path):
    first, second = read(tmp_path, CLEAN)
    assert (first.name, first.subject, first.visit, first.labels, first.group) == ("007", "s1", "1", "2-5", "Zo\u00eb")
    assert (first.source, first.lung_mask, first.height_cm) == (tmp_path / "a.nii", tmp_path / "l" / "a.nii", 172.5)
    assert (second.labels, second.lung_mask, second.height_cm, second.problem) == (None, None, None, None)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("172.5", "172,5"),
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        "My study, 2026\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n"),
        CLEAN.replace("lung_mask", "Lung Mask").replace("height", "Height (cm)").replace(",", ", "),
        CLEAN.replace("s1,1", "s1,1.0").replace("B,s1", "B,S1"),
        CLEAN.replace("b.nii,,,", "b.nii,NA,NaN,#N/A"),
        CLEAN.replace("l/a", "l\\a").replace("172.5", "172.5 cm"),
    ],
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,file\n1,a.nii\n", "no column named mask"),
        ('mask,notes\na.nii,"left open\nb.nii,\n', "line 2.*quotes"),
        ("mask\n", "no cases"),
        ("mask,Mask\na,b\n", "more than one mask"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unusable_manifest_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_huge_manifest_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, CLEAN)


def test_a_bad_row_fails_alone_and_names_its_line(inputs, out):
    (inputs / "m.csv").write_text("mask,height\na.json,1.72\nb.json,180\n,170\nlost.json,\nb.json,17,5\n")
    study = run_study([inputs / "m.csv"], out)
    assert statuses(study) == ["failed", "done", "failed", "failed", "failed"]
    causes = ["line 2: '1.72'", "line 4", "lost.json", "line 6"]
    assert all(cause in result.outcome.message for cause, result in zip(causes, study.failed, strict=True))


def test_case_names_cannot_leave_the_output_folder_or_share_one(inputs, out):
    names = ["../up", "..", "a/b", "a_b", "A_B", "cohort.csv", "CON", "x" * 300, "same", "same"]
    (inputs / "m.csv").write_text("case,visit,mask\n" + "".join(f"{n},{v},a.json\n" for v, n in enumerate(names)))
    study = run_study([inputs / "m.csv"], out)
    assert [row["case"] for row in rows_of(out / "cohort.csv")] == names
    assert {result.folder.resolve().parent for result in study.cases} == {out.resolve()}
    assert len({result.folder.name.casefold() for result in study.cases}) == len(names)
    assert statuses(run_study([inputs / "m.csv"], out)) == ["current"] * len(names)


def test_subjects_reach_load_trees_from_a_manifest_and_from_its_results(inputs, out):
    (inputs / "m.csv").write_text("case,subject,mask\nfirst,s,a.json\nsecond,,b.json\n")
    run_study([inputs / "m.csv"], out)
    for source in (inputs / "m.csv", out):
        assert [(tree.case, tree.subject) for tree in load_trees([source])] == [("first", "s"), ("second", "second")]
    assert len({tree.subject for tree in load_trees(sorted(out.glob("*/tree.json")))}) == 2


def test_any_damage_gives_cases_or_a_one_line_refusal(tmp_path):
    chance, outcomes = random.Random(0), set()
    for _ in range(400):
        content = bytearray(CLEAN.encode())
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(content))
            content[at : at + chance.randint(0, 9)] = chance.choice(
                [b"", b'"', b"\0", b"\r", b";", b"\xff", b"inf", b"\n"]
            )
        (tmp_path / "m.csv").write_bytes(content)
        outcomes.add(bool(read_or_refuse(read_manifest, tmp_path / "m.csv")))
    assert outcomes == {True, False}


def test_a_height_in_inches_is_flagged_and_reported(inputs, out):
    (inputs / "m.csv").write_text("mask,height\na.json,68\nb.json,172\n")
    study = run_study([inputs / "m.csv"], out)
    assert ["implausible-height" in result.row()["flags"] for result in study.cases] == [True, False]
    assert len(study.remarks) == 1 and "68 cm" in study.remarks[0]


def test_a_missing_subject_is_nobody_but_a_group_may_be_called_none(tmp_path):
    cases = read(tmp_path, "mask,subject,group\na.nii,NA,none\nb.nii,NA,drug\n")
    assert [(case.subject, case.group) for case in cases] == [("", "none"), ("", "drug")]
