"""Runs every example in the manual. A page's blocks run in order, in a scratch folder of their own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

from airwaytree.synthetic import synthetic_airways, synthetic_mask
from airwaytree.tree import write_tree

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_WITH_THE_SCENE_TESTS = ("slicer-scripting.md", "python")


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    runnable = [(language, code) for language, code in blocks if language in ("python", "sh")]
    return [(language, code) for language, code in runnable if (page.name, language) != RUN_WITH_THE_SCENE_TESTS]


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    sitk.WriteImage(synthetic_mask(), str(folder / "airway.nii.gz"))
    for seed in range(6):
        airways = synthetic_airways(seed)
        write_tree(folder / "trees" / f"synthetic-{seed}.json", airways.tree, airways.columns)
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, sample_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample_files, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
