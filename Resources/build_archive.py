"""Build the archive that Slicer's Extensions Manager takes under "Install from file". Needs only Python."""

import argparse
import base64
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "AirwayTreeAnalysis"
MODULES = ("AirwayTreeHMM", "AirwayAtlasLabeling")


def installed_files() -> dict[str, Path]:
    """Every file's place in Slicer's one flat folder of scripted modules, and its source."""
    places = {ROOT / "airwaytree": ROOT} | {ROOT / module: ROOT / module for module in MODULES}
    files = {path.relative_to(base).as_posix(): path for top, base in places.items() for path in top.rglob("*")}
    return {
        place: path
        for place, path in sorted(files.items())
        if path.is_file() and not re.search(r"__pycache__|(^|/)\.|CMakeLists\.txt", place)
    }


def description() -> str:
    """The .s4ext file, by whose name the Extensions Manager knows the extension."""
    entry = json.loads((ROOT / "Resources" / f"{NAME}.json").read_text())
    cmake = (ROOT / "CMakeLists.txt").read_text()
    settings = {key.lower(): value for key, value in re.findall(r'set\(EXTENSION_([A-Z]+) "(.*)"\)', cmake)}
    version = re.findall(r'__version__ = "(.*)"', (ROOT / "airwaytree" / "__init__.py").read_text())[0]
    icon = base64.b64encode((ROOT / "Resources" / f"{NAME}.png").read_bytes()).decode()
    settings |= {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": version, "category": entry["category"]}
    settings |= {"enabled": "1", "iconurl": f"data:image/png;base64,{icon}"}  # so that it shows without a network
    return "".join(f"{key} {value}\n" for key, value in settings.items())


def build(folder: Path, slicer_version: str, macos_revision: str | None) -> Path:
    stem = f"{NAME}-Slicer-{slicer_version}" + (f"-macos-{macos_revision}" if macos_revision else "")
    top = f"{stem}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else stem
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{top}/share/Slicer-{slicer_version}/{NAME}.s4ext", description())
        archive.write(ROOT / "LICENSE", f"{top}/share/Slicer-{slicer_version}/LICENSE")
        for place, source in installed_files().items():
            archive.write(source, f"{top}/lib/Slicer-{slicer_version}/qt-scripted-modules/{place}")
    return path


def major_minor(version: str) -> str:
    """Slicer 5.12.3 looks for modules in folders named Slicer-5.12."""
    major, minor, *_ = version.split(".")
    return f"{int(major)}.{int(minor)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the folder for the archive (default: dist)")
    parser.add_argument("--slicer", type=major_minor, default="5.12", help="Slicer's version (default: 5.12)")
    parser.add_argument("--macos-revision", metavar="N", help="build for macOS: the revision in Slicer's About box")
    arguments = parser.parse_args()
    print(build(arguments.out, arguments.slicer, arguments.macos_revision))
