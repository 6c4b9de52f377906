"""No command replaces a file that it did not write, and the system's errors come with the right remedy."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from airwaytree.cli.main import main
from airwaytree.storage import write_table
from airwaytree.study import run_study
from airwaytree.tree import write_tree
from Testing.study.helpers import rows_of


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("fit {tree} --rules 1 --starts 1 --out {out}", "bic.csv"),
        ("evaluate {tree} --out {out}", "labels-paper.csv"),
        ("export {tree} --out {out}/a.graphml", "a.graphml"),
        ("route {tree} --target 0 0 0 --out {out}/a.json", "a.json"),
    ],
)
def test_a_command_replaces_only_what_it_wrote(command, file, tmp_path, out, airways, capsys):
    write_tree(tmp_path / "tree.json", airways.tree, airways.columns)
    words = [word.format(tree=tmp_path / "tree.json", out=out) for word in command.split()]
    assert [main(words), main(words)] == [0, 0]
    mine = (out / file).read_bytes() + b" my remark"
    (out / file).write_bytes(mine)
    assert main(words) == 1 and file in capsys.readouterr().err
    assert (out / file).read_bytes() == mine


def test_a_manifest_is_never_replaced_by_its_fit(inputs, capsys):
    (inputs / "rules.csv").write_text("mask\na.json\n")
    assert main(["fit", str(inputs / "rules.csv"), "--out", str(inputs)]) == 1
    assert "would be replaced" in capsys.readouterr().err
    assert (inputs / "rules.csv").read_text() == "mask\na.json\n"


def test_a_route_is_written_only_in_the_format_that_its_name_says(inputs, out):
    assert main(["route", str(inputs / "a.json"), "--target", "0", "0", "0", "--out", str(out / "x.txt")]) == 1
    assert not out.exists()


@pytest.mark.parametrize(("code", "remedy"), [(errno.ENOSPC, "disk is full"), (errno.EACCES, "such as Excel")])
def test_a_table_that_cannot_be_written_is_named_with_its_remedy(inputs, out, monkeypatch, capsys, code, remedy):
    def replace(self, target, real=Path.replace):
        if target == out / "cohort.csv":
            raise OSError(code, os.strerror(code), str(self), None, str(target))
        return real(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    assert main(["analyze", str(inputs / "a.json"), "--out", str(out)]) == 1
    error = capsys.readouterr().err
    assert str(out / "cohort.csv") in error and remedy in error


@pytest.mark.parametrize(
    "command",
    [
        "analyze loop.json --out out",
        "analyze loop.nii.gz --out out",
        "analyze . --out out",
        "analyze in/a.json --out loop.json",
        "analyze in/a.json --lung-mask loop.nii.gz --out out",
        "fit loop.json --out out",
        "export in/a.json --out loop.json/a.graphml",
        "route loop.json --target 0 0 0",
    ],
)
def test_a_link_to_itself_is_called_so(command, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("loop.json", "loop.nii.gz"):
        Path(name).symlink_to(name)
    assert main([*command.split(), *(["--workers", "1"] if command.startswith("analyze") else [])]) == 1
    assert "link" in capsys.readouterr().err.replace(str(tmp_path), "")


def test_results_are_staged_in_a_folder_as_open_as_their_own(inputs, out):
    """On Windows a file keeps the permissions of the folder that it was made in."""

    def write_scene(path, analysis, case):
        path.write_text(str(path.parent.stat().st_mode))

    run_study([inputs / "a.json"], out, write_scene=write_scene)
    assert int((out / "a" / "scene.mrb").read_text()) == (out / "a").stat().st_mode


def test_excel_can_tell_that_a_table_is_utf8(tmp_path):
    write_table(tmp_path / "a.csv", {"case": ["M\xfcller"]})
    assert (tmp_path / "a.csv").read_bytes() == b"\xef\xbb\xbfcase\r\nM\xc3\xbcller\r\n"


def test_a_path_outside_the_consoles_encoding_is_still_printed(inputs, tmp_path):
    out = tmp_path / "\u7d50\u679c"
    command = [sys.executable, "-m", "airwaytree", "analyze", inputs / "a.json", "--out", out]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and rb"\u7d50" in done.stdout
    assert rows_of(out / "cohort.csv")[0]["status"] == "ok"
