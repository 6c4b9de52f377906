"""The manual's examples run, a page's in order in a folder of their own. Its links hold, and it leaves nothing out."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from airwaytree.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
RUN_WITH_THE_SCENE_TESTS = ("slicer-scripting.md", "python")


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    runnable = [(language, code) for language, code in blocks if language in ("python", "sh")]
    return [(language, code) for language, code in runnable if (page.name, language) != RUN_WITH_THE_SCENE_TESTS]


@pytest.fixture(scope="module")
def sample_files(tmp_path_factory):
    folder, ((_, code),) = tmp_path_factory.mktemp("samples"), examples(DOCS / "install.md")
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_just_the_options_that_a_command_has(command, capsys):
    def options(text):
        return set(re.findall(r"--[a-z][a-z-]*", text)) - {"--help", "--progress-lines"}

    with pytest.raises(SystemExit):
        main([command, "--help"])
    section = (DOCS / "commands.md").read_text(encoding="utf-8").split(f"## {command}\n")[1].split("\n## ")[0]
    assert options(section) == options(capsys.readouterr().out)


def test_every_flag_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "airwaytree").rglob("*.py"))
    flags = set(re.findall(r'Note\(\s*"([a-z-]+)"', source))
    assert len(flags) > 20
    assert flags - set(re.findall(r"`([a-z-]+)`", (DOCS / "flags.md").read_text(encoding="utf-8"))) == set()
