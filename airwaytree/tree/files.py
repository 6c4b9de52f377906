"""tree.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Vectors, listed
from airwaytree.errors import InputError
from airwaytree.storage import collector_paused, read_json, write_json
from airwaytree.tree.centerlines import centerline_document, is_centerline
from airwaytree.tree.corrections import Correction, apply_corrections
from airwaytree.tree.parsing import is_true, numbers, parse_branches
from airwaytree.tree.tree import Note, Tree

FORMAT_VERSION = 1
MAX_CORRECTIONS = 1000
_TO_RAS = {"RAS": (1, 1, 1), "LPS": (-1, -1, 1)}
_GEOMETRY_KEYS = {"id", "parent", "points", "radii", "bridged", "leaked", "sections", "ends_at_carina"}
_TREE_KEYS = {"format_version", "space", "branches", "notes", "tube", "corrections", "as_written"}  # the last is unused


@dataclass(frozen=True, eq=False)
class StoredTree:
    """All that a tree file holds."""

    tree: Tree
    columns: dict[str, list[Any]]  # per-branch results such as "segment", in the tree's order
    corrections: tuple[Correction, ...]
    header: dict[str, Any]  # every other top-level key


def is_tree_file(path: Path) -> bool:
    """Whether `read_tree` is the reader for this file, and not `read_mask`."""
    return path.suffix.lower() == ".json" or is_centerline(path)


def read_tree(path: str | Path) -> Tree:
    """The tree in a tree .json, in RAS millimetres, without the file's names or corrections."""
    return read_stored_tree(path).tree


@collector_paused()
def read_stored_tree(path: str | Path) -> StoredTree:
    """A tree .json, or another program's centerlines: an SWC file, or polylines in a .vtp or .vtk file."""
    path = Path(path)
    document = centerline_document(path) if is_centerline(path) else read_json(path, "tree", FORMAT_VERSION)
    return from_document(document, path.name)


@collector_paused()
def write_tree(
    path: str | Path,
    tree: Tree,
    columns: Mapping[str, Sequence[Any]] | None = None,
    corrections: Sequence[Correction] = (),
    header: Mapping[str, Any] | None = None,
) -> None:
    """Write a tree, with per-branch results (`columns`, None where empty) and extra top-level keys (`header`)."""
    write_json(Path(path), to_document(tree, columns or {}, corrections, header or {}))


def to_document(
    tree: Tree, columns: Mapping[str, Sequence[Any]], corrections: Sequence[Correction], header: Mapping[str, Any]
) -> dict[str, Any]:
    per_point = {"points": listed(tree.points), "radii": listed(tree.radii)}
    if tree.sections is not None:
        per_point["sections"] = listed(tree.sections)
    ids = tree.ids.tolist()
    branches = []
    for index, parent in enumerate(tree.parents.tolist()):
        span = tree.span(index)
        branch = {"id": ids[index], "parent": ids[parent] if parent >= 0 else None}
        branch |= {key: values[index] for key, values in columns.items()}
        branch |= {key: values[span] for key, values in per_point.items()}
        if tree.bridged[span].any():
            branch["bridged"] = tree.bridged[span].tolist()
        if tree.leaked[index]:
            branch["leaked"] = True
        if index == tree.known_carina:
            branch["ends_at_carina"] = True
        branches.append(branch)
    return {
        "format_version": FORMAT_VERSION,
        "space": "RAS",
        **header,
        "notes": [note._asdict() for note in tree.notes],
        **({"tube": listed(tree.tube)} if len(tree.tube) else {}),
        "corrections": [asdict(correction) for correction in corrections],
        "branches": branches,
    }


def from_document(document: dict[str, Any], source: str) -> StoredTree:
    space = str(document.get("space")).strip().upper()
    if space not in _TO_RAS or not document.get("branches"):
        raise InputError(f'{source} is not a tree file: it needs "space": "RAS" (or "LPS") and a list of "branches".')
    try:
        tree, branches = parse_branches(document["branches"])
        notes, tube = (*_notes(document.get("notes")), *tree.notes), _tube(document.get("tube"))
        tree = replace(tree, points=tree.points * _TO_RAS[space], notes=notes, tube=tube * _TO_RAS[space])
        corrections = parse_corrections(document.get("corrections"), _TO_RAS[space])
        corrections += _pins(tree, branches, corrections)
    except InputError as error:
        raise InputError(f"{source} is not a valid tree file: {error}") from error
    keys = [key for key in dict.fromkeys(chain.from_iterable(branches)) if key not in _GEOMETRY_KEYS]
    return StoredTree(
        tree,
        {key: [branch.get(key) for branch in branches] for key in keys},
        tuple(corrections),
        {key: value for key, value in document.items() if key not in _TREE_KEYS},
    )


def _tube(points: Any) -> Vectors:
    tube = numbers(points, (len(points), 3)) if isinstance(points, list) else None
    if points and (tube is None or np.isnan(tube).any()):
        raise InputError('"tube" should be a list of points, each three numbers.')
    return np.empty((0, 3)) if tube is None else tube


def _notes(entries: Any) -> list[Note]:
    """Extraction's notes. Other programs use this common key for remarks of their own, which are passed over."""
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return [Note(str(entry["flag"]), str(entry["message"])) for entry in entries if {"flag", "message"} <= entry.keys()]


def parse_corrections(entries: Any, to_ras: tuple[int, int, int] = (1, 1, 1)) -> list[Correction]:
    """The corrections in a file's list of them. Errors leave it to the caller to name the file."""
    if not isinstance(entries or [], list) or len(entries or []) > MAX_CORRECTIONS:
        raise InputError(f'"corrections" should be a list of at most {MAX_CORRECTIONS}.')
    corrections = []
    for entry in entries or []:
        fields = entry if isinstance(entry, dict) else {}
        action, name, point = str(fields.get("action")).lower(), fields.get("name"), numbers(fields.get("point"), (3,))
        named = action == "name" and isinstance(name, str) and name.strip()
        if point is None or not np.isfinite(point).all() or not (named or action == "delete"):
            raise InputError(
                f'the correction {entry!r:.80} needs a "point" of three numbers, and the "action" "delete", or "name" '
                'with a "name".'
            )
        x, y, z = (point * to_ras).tolist()
        corrections.append(Correction("name", (x, y, z), named) if named else Correction("delete", (x, y, z)))
    return corrections


def _pins(tree: Tree, branches: list[dict[str, Any]], corrections: list[Correction]) -> list[Correction]:
    """The names marked "pinned" on a branch that the list of corrections does not already hold."""
    pinned = {
        index: branch.get("name") for index, branch in enumerate(branches) if is_true(branch.get("pinned"), "pinned")
    }
    if len(pinned) > MAX_CORRECTIONS:
        raise InputError(f"at most {MAX_CORRECTIONS} branches can be pinned.")
    if nameless := [branches[index]["id"] for index, name in pinned.items() if not (isinstance(name, str) and name)]:
        raise InputError(f'each "pinned" branch needs a "name", and branch {nameless[0]!r} has none.')
    listed_pins = apply_corrections(tree, [c for c in corrections if c.action == "name"]).pins if pinned else {}
    return [
        Correction.at(tree, index, "name", name) for index, name in pinned.items() if listed_pins.get(index) != name
    ]
