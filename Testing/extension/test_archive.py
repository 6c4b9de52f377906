import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from airwaytree import __version__

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TOP = "AirwayTreeAnalysis-Slicer-5.12"
MODULES = "lib/Slicer-5.12/qt-scripted-modules"


def build(folder, *options):
    command = [sys.executable, "-I", ROOT / "Resources" / "build_archive.py", "--out", folder, *options]
    return Path(subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip())


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    shutil.unpack_archive(build(folder), folder / "unpacked")
    return folder / "unpacked"


def test_the_archive_is_laid_out_as_the_extensions_manager_expects(unpacked, tmp_path):
    assert [path.name for path in unpacked.iterdir()] == [TOP]
    text = (unpacked / TOP / "share/Slicer-5.12/AirwayTreeAnalysis.s4ext").read_text()
    description = dict(line.split(" ", 1) for line in text.splitlines())
    entry = json.loads((ROOT / "Resources" / "AirwayTreeAnalysis.json").read_text())
    assert description["depends"] == "NA" and description["homepage"] == entry["scm_url"] and "$" not in text
    assert description["scmrevision"] == __version__
    assert urlopen(description["iconurl"]).read() == (ROOT / "Resources" / "AirwayTreeAnalysis.png").read_bytes()
    plain = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text()))
    for url in [plain["ICONURL"], *plain["SCREENSHOTURLS"].split()]:  # as the Extensions Index reads them
        assert (ROOT / url.removeprefix(f"{entry['scm_url']}/raw/main/")).is_file()
    scripts = sorted(path.name for path in (unpacked / TOP / MODULES).glob("*.py"))
    assert scripts == ["AirwayAtlasLabeling.py", "AirwayTreeHMM.py"]  # Slicer would load any other as a module

    with zipfile.ZipFile(build(tmp_path, "--slicer", "5.12.3", "--macos-revision", "12345")) as archive:
        inside = {
            name.split("/Slicer.app/Contents/Extensions-12345/AirwayTreeAnalysis/")[1] for name in archive.namelist()
        }
    assert inside == files_in(unpacked / TOP)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_installs_every_file_of_the_package_and_the_modules(unpacked, tmp_path):
    options = [f"-DSlicer_DIR={HERE / 'slicer-stand-in'}", f"-DCMAKE_INSTALL_PREFIX={tmp_path}"]
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", *options], check=True)
    subprocess.run(["cmake", "--install", tmp_path / "build"], check=True, stdout=subprocess.DEVNULL)
    assert files_in(tmp_path / "modules") == files_in(unpacked / TOP / MODULES)


@pytest.mark.parametrize("with_qt", [False, True])
def test_the_unpacked_archive_runs_without_the_checkout_or_extra_packages(unpacked, tmp_path, with_qt):
    shutil.copytree(ROOT / "Testing/panel/desktop", tmp_path / "stand-ins/Testing/panel/desktop")
    arguments = [unpacked / TOP / MODULES, tmp_path / "stand-ins" if with_qt else "no-qt"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "stand-ins/Testing/panel/desktop/bundled_only")}
    subprocess.run([sys.executable, HERE / "run_installed.py", *arguments], cwd=tmp_path, env=environment, check=True)
