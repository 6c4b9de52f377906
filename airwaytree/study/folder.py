"""A folder of results. It knows which files are ours, and never destroys any other.

Its record lists the digest of each file that we wrote. A file that differs from the record has been changed or put
there by a user: it stays where it is or, if a new result needs its name, moves to `kept/`.
"""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError
from airwaytree.storage import read_json, write_json
from airwaytree.study.digests import file_digest

TREE = "tree.json"
BRANCHES = "branches.csv"
BIFURCATIONS = "bifurcations.csv"
STENOSES = "stenoses.csv"
LABELS = "labels.seg.nrrd"
LUNG_SEGMENTS, LUNG_TABLE, LUNGS = LUNG_FILES = ("lung-segments.seg.nrrd", "lung-segments.csv", "lungs.npz")
SCENE = "scene.mrb"
REPORT = "report.html"
CORRECTIONS = "corrections.json"  # the user's own
ROWS = "airwaytree-rows.json"  # for the study's long tables, which must not depend on a CSV that a user may change
CASE_FILES = (ROWS, TREE, BRANCHES, BIFURCATIONS, STENOSES, LABELS, *LUNG_FILES, SCENE, REPORT, CORRECTIONS)

COHORT = "cohort.csv"
BRONCHI_TABLE = "bronchi.csv"
REPRODUCIBILITY = "reproducibility.csv"
COHORT_PAGE = "cohort.html"
ALL_BRANCHES, GENERATION_TABLE, PATHS, RULE_SHARES = TIDY_TABLES = (
    "all-branches.csv",
    "generations.csv",
    "paths.csv",
    "rule-shares.csv",
)
COMPARISONS = "comparisons.csv"
STUDY_FILES = (*TIDY_TABLES, COMPARISONS, COHORT, BRONCHI_TABLE, REPRODUCIBILITY, COHORT_PAGE)

RECORD = "airwaytree-record.json"
KEPT = "kept"
FORMAT_VERSION = 1
_STAGING = ".partial-airwaytree-"
_TREES = re.compile(r"tree(?:-(\d+))?\.json")  # up to 0.2.0, tree-2.json followed a tree.json that a user had edited
_SHAPES = dict.fromkeys(["files", "replacing", "case", "row", "study", "skipped", "subjects"], dict) | {"bronchi": list}


class ResultFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = _read_record(path / RECORD)

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, just as we wrote it."""
        known = {self.record.get(key, {}).get(name) for key in ("files", "replacing")} - {None}
        return bool(known) and (self.path / name).is_file() and file_digest(self.path / name) in known

    def trees(self) -> list[Path]:
        """A case's tree files, oldest first."""
        matches = [match for file in self.path.glob("tree*.json") if (match := _TREES.fullmatch(file.name))]
        return [self.path / match[0] for match in sorted(matches, key=lambda match: int(match[1] or 1))]

    def edited_trees(self) -> list[Path]:
        return [path for path in self.trees() if not self.is_ours(path.name)]

    def tree(self) -> Path:
        """The tree that the last run wrote."""
        return next((path for path in self.trees() if path.name in self.record.get("files", ())), self.path / TREE)

    def is_current(self, fingerprint: str | None, names: Collection[str]) -> bool:
        """Whether these files were made from this fingerprint, to the end, and are still there."""
        return (
            fingerprint is not None
            and self.record.get("fingerprint") == fingerprint
            and "replacing" not in self.record
            and all(name in self.record.get("files", ()) and (self.path / name).exists() for name in names)
        )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder to write new results into, for `publish`."""
        self.path.mkdir(parents=True, exist_ok=True)
        for leftover in self.path.glob(f"{_STAGING}*"):  # of a run that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        for leftover in self.path.glob(f".partial-*-{RECORD}"):
            leftover.unlink()
        staged = self.path / f"{_STAGING}{os.getpid()}"
        staged.mkdir()  # on Windows, files made in one of tempfile's private folders stay private
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def publish(self, staged: Path, record: dict[str, Any]) -> list[Path]:
        """Swap the staged files for our older ones. Returns where users' files that were in the way have gone."""
        ours = {name: file_digest(self.path / name) for name in self._our_files()}
        same_inputs = record.get("fingerprint") and record["fingerprint"] == self.record.get("fingerprint")
        new = {file.name: file_digest(file) for file in sorted(staged.iterdir())}
        still_valid = ours if same_inputs and "replacing" not in self.record else {}
        files = dict(sorted((still_valid | new).items()))
        in_the_way = [name for name in new if name not in ours and (self.path / name).exists()]
        moved = [self.keep(name) for name in in_the_way if file_digest(self.path / name) != new[name]]

        # Until the last line, the record owns both old and new files and is not current, so a kill loses nothing.
        self._write_record(record | {"files": files, "replacing": ours})
        for name in ours.keys() - files.keys():
            (self.path / name).unlink()
        for name in new:
            (staged / name).replace(self.path / name)
        staged.rmdir()
        self._write_record(record | {"files": files})
        return moved

    def amend(self, changes: dict[str, Any]) -> None:
        self._write_record(self.record | changes)

    def withdraw(self) -> None:
        """Move our results to `kept/`: they no longer hold, but nothing new can stand in for them."""
        if self.record:
            ours = self._our_files()
            self.amend({"fingerprint": None, "stamp": None})
            for name in ours:
                self.keep(name)
            self._write_record({key: self.record[key] for key in ("case", "study") if key in self.record})

    def keep(self, name: str) -> Path:
        """Move a file to `kept/`, and return its new path."""
        target = self.path / KEPT / f"{file_digest(self.path / name)[:8]}-{name}"
        target.parent.mkdir(exist_ok=True)
        while target.exists() and file_digest(target) != file_digest(self.path / name):
            target = target.with_name(f"_{target.name}")
        return (self.path / name).replace(target)

    def _our_files(self) -> list[str]:
        recorded = self.record.get("files", {}) | self.record.get("replacing", {})
        return [file.name for file in self.path.iterdir() if file.name in recorded and self.is_ours(file.name)]

    def _write_record(self, record: dict[str, Any]) -> None:
        self.record = {"format_version": FORMAT_VERSION} | record
        write_json(self.path / RECORD, self.record)


def is_case_file(name: str) -> bool:
    return name in (*CASE_FILES, RECORD, KEPT) or bool(_TREES.fullmatch(name))


def tree_or_file(path: Path) -> Path:
    """A case's folder stands for its tree."""
    return ResultFolder(path).tree() if (path / RECORD).exists() or (path / TREE).exists() else path


def remembered_ct(path: Path) -> Path | None:
    """Where the CT was when a case was analyzed, given its folder or its tree. It may have moved since."""
    folder, tree = ResultFolder(tree_or_file(path).parent), tree_or_file(path)
    ct = folder.record.get("case", {}).get("ct")
    return Path(ct) if isinstance(ct, str) and tree in folder.trees() else None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes commands that share an output folder take turns, where the system can lock a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _read_record(path: Path) -> dict[str, Any]:
    """A missing or damaged record counts as empty, which makes every file in the folder the user's."""
    try:
        record = read_json(path, "record", FORMAT_VERSION)
    except InputError:
        return {}
    if not all(isinstance(record.get(key, kind()), kind) for key, kind in _SHAPES.items()):
        return {}
    digests = [*record.get("files", {}).values(), *record.get("replacing", {}).values()]
    rows = [*record.get("bronchi", ()), *record.get("subjects", {}).values()]
    return record if all(isinstance(d, str) for d in digests) and all(isinstance(row, dict) for row in rows) else {}
