"""From the paths that a user gave to a list of cases."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.images import IMAGE_SUFFIXES
from airwaytree.storage import MAX_JSON_BYTES
from airwaytree.study.case import Case, name_of, stored_measure
from airwaytree.study.folder import RECORD, ResultFolder, is_case_file
from airwaytree.study.manifest import read_manifest

MANIFEST_SUFFIXES = (".csv", ".tsv")

Inputs = str | Path | Sequence[str | Path | Case]


def as_list(inputs: Inputs) -> Sequence[str | Path | Case]:
    """A lone path is one input, and not one for each of its letters."""
    return [inputs] if isinstance(inputs, str | Path) else inputs


def find_cases(inputs: Sequence[str | Path | Case], out: Path | None = None) -> list[Case]:
    """The cases in masks, trees, manifests, folders of masks and trees, and folders of earlier results.

    Folders are searched to any depth, but the results in `out` are never taken for inputs.
    """
    cases: list[Case] = []
    for given in inputs:
        if isinstance(given, Case):
            cases.append(given)
        elif (path := Path(given)).is_dir():
            cases += _scan(path, out)
        elif path.suffix.lower() in MANIFEST_SUFFIXES:
            cases += read_manifest(path)
        else:
            cases.append(Case(name_of(path), path))
    if not cases:
        raise InputError(f"There are no masks or trees in {', '.join(map(str, inputs))}. Check the path.")
    unique: dict[Case, Case] = {}
    for case in sorted(cases, key=lambda case: case.scanned):
        unique.setdefault(replace(case, source=Path(os.path.realpath(case.source)), scanned=False), case)
    wanted = set(unique.values())
    return [case for case in dict.fromkeys(cases) if case in wanted]


def _scan(top: Path, out: Path | None) -> list[Case]:
    files = list(_files_below(top, set()))
    sources = {os.path.realpath(file) for file in files}
    cases = [Case(name_of(file), file, scanned=True) for file in files]
    for path in (top, *sorted(record.parent for record in top.glob(f"*/{RECORD}"))):
        folder = ResultFolder(path)
        about = folder.record.get("case", {})
        being_rewritten = out and str(path.resolve().parent) == os.path.realpath(out)
        if "case" not in folder.record or being_rewritten or str(about.get("source")) in sources:
            continue
        if (tree := folder.tree()).exists():
            subject, visit, group = (str(about.get(key, "")) for key in ("subject", "visit", "group"))
            case = Case(path.resolve().name, tree, named=True, subject=subject, visit=visit, group=group)
            cases.append(replace(case, height_cm=stored_measure(about, "height_cm")))
    return cases


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())  # links may lead in a circle
    holds_results = (folder / RECORD).exists() and "study" not in ResultFolder(folder).record
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == RECORD or (holds_results and is_case_file(path.name)):
            continue
        if path.is_dir():
            if not os.access(path, os.R_OK | os.X_OK):
                yield path  # to fail as a case of its own
            elif path.resolve() not in visited:
                yield from _files_below(path, visited)
        elif path.name.lower().endswith(tuple(IMAGE_SUFFIXES)) or _may_be_tree(path):
            yield path


def _may_be_tree(path: Path) -> bool:
    """Sound JSON about something else is not a tree. A damaged file may be, and must show up as a failed case."""
    if path.suffix.lower() != ".json":
        return False
    try:
        with path.open("rb") as file:
            start = file.read(4096)
            if b'"branches"' in start:
                return True
            document = json.loads(start + file.read(MAX_JSON_BYTES))
    except (OSError, ValueError, RecursionError):
        return True
    return isinstance(document, dict) and "branches" in document
