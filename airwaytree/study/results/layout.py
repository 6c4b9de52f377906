"""The files in a case's folder, and which of its trees is the newest."""

import re
from pathlib import Path

from airwaytree.study.digests import file_digest
from airwaytree.study.results.folder import KEPT, RECORD, ResultFolder

TREE = "tree.json"
BRANCHES = "branches.csv"
BIFURCATIONS = "bifurcations.csv"
LABELS = "labels.seg.nrrd"
SCENE = "scene.mrb"
REPORT = "report.html"
COHORT = "cohort.csv"
BRONCHI_TABLE = "bronchi.csv"
REPRODUCIBILITY = "reproducibility.csv"
COHORT_PAGE = "cohort.html"
STUDY_FILES = (COHORT, BRONCHI_TABLE, REPRODUCIBILITY, COHORT_PAGE)

_TREES = re.compile(r"tree(?:-(\d+))?\.json")


def is_output(name: str) -> bool:
    return name in (BRANCHES, BIFURCATIONS, LABELS, SCENE, REPORT, RECORD, KEPT) or bool(_TREES.fullmatch(name))


def stored_trees(folder: Path) -> list[Path]:
    """tree.json, then tree-2.json and so on, which are written when the one before has become the user's."""
    matches = [match for file in folder.glob("tree*.json") if (match := _TREES.fullmatch(file.name))]
    return [folder / match[0] for match in sorted(matches, key=lambda match: int(match[1] or 1))]


def users_trees(folder: ResultFolder) -> list[Path]:
    return [path for path in stored_trees(folder.path) if folder.is_users(path.name)]


def free_tree_name(taken: list[Path]) -> str:
    names = [TREE, *(f"tree-{number}.json" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in {path.name for path in taken})


def newest_tree(folder: ResultFolder) -> Path | None:
    """The tree that stands for a case: a user's edit that no run has seen yet, else the last run's result."""
    seen = folder.record.get("case", {}).get("edits")
    trees, users = stored_trees(folder.path), users_trees(folder)
    unseen = [path for path in users if not isinstance(seen, list) or file_digest(path) not in seen]
    candidates = unseen or [path for path in trees if path not in users] or users
    return candidates[-1] if candidates else None


def newer_result(path: Path) -> Path | None:
    """The tree that a later run wrote beside this one, which a user had edited."""
    if not _TREES.fullmatch(path.name) or len(trees := stored_trees(path.parent)) < 2:
        return None
    folder = ResultFolder(path.parent)
    if "case" not in folder.record or folder.is_ours(path.name):
        return None
    return next((tree for tree in (newest_tree(folder), trees[-1]) if tree != path), None)


def tree_or_file(path: Path) -> Path:
    """A case's folder stands for its newest tree."""
    return (newest_tree(ResultFolder(path)) or path / TREE) if path.is_dir() else path
