"""tree.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.storage import read_json, write_json
from airwaytree.tree.corrections import Correction
from airwaytree.tree.tree import Note, Tree

FORMAT_VERSION = 1
_GEOMETRY_KEYS = {"id", "parent", "points", "radii", "bridged", "leaked", "sections"}
_TREE_KEYS = {"format_version", "space", "branches", "notes", "corrections"}


@dataclass(frozen=True, eq=False)
class StoredTree:
    """All that a tree file holds."""

    tree: Tree
    columns: dict[str, list[Any]]  # per-branch results such as "segment", in the tree's order
    corrections: tuple[Correction, ...]
    header: dict[str, Any]  # every other top-level key


def read_tree(path: str | Path) -> Tree:
    return read_stored_tree(path).tree


def read_stored_tree(path: str | Path) -> StoredTree:
    path = Path(path)
    return from_document(read_json(path, "tree", FORMAT_VERSION), path.name)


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
    per_point = {"points": _listed(tree.points), "radii": _listed(tree.radii)}
    if tree.sections is not None:
        per_point["sections"] = _listed(tree.sections)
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
        branches.append(branch)
    return {
        "format_version": FORMAT_VERSION,
        "space": "RAS",
        **header,
        "notes": [note._asdict() for note in tree.notes],
        "corrections": [asdict(correction) for correction in corrections],
        "branches": branches,
    }


def from_document(document: dict[str, Any], source: str) -> StoredTree:
    if str(document.get("space")).upper() != "RAS" or not document.get("branches"):
        raise InputError(f'{source} is not a tree file: it needs "space": "RAS" and a list of "branches".')
    try:
        branches = _parents_first(document["branches"], source)
        tree = replace(_geometry(branches), notes=tuple(Note(**note) for note in document.get("notes", ())))
        corrections = [
            Correction(c["action"], tuple(c["point"]), c.get("name")) for c in document.get("corrections", ())
        ]
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is not a valid tree file ({error}).") from error
    corrections += [Correction.at(tree, i, "name", b["name"]) for i, b in enumerate(branches) if b.get("pinned")]
    keys = {key: None for branch in branches for key in branch if key not in _GEOMETRY_KEYS}
    return StoredTree(
        tree,
        {key: [branch.get(key) for branch in branches] for key in keys},
        tuple(corrections),
        {key: value for key, value in document.items() if key not in _TREE_KEYS},
    )


def _parents_first(branches: list[dict[str, Any]], source: str) -> list[dict[str, Any]]:
    children: dict[Any, list[dict[str, Any]]] = {}
    for branch in branches:
        children.setdefault(branch["parent"], []).append(branch)
    ordered = children.pop(None, [])[:1]
    for branch in ordered:
        ordered += children.pop(branch["id"], [])
    if len(ordered) != len(branches):
        raise InputError(f"{source} is not one tree: it needs one root, and no cycle or missing parent.")
    return ordered


def _geometry(branches: list[dict[str, Any]]) -> Tree:
    def per_point(key: str, default: Any) -> list[Any]:
        return [value for branch in branches for value in branch.get(key) or [default] * len(branch["points"])]

    index = {branch["id"]: i for i, branch in enumerate(branches)}
    tree = Tree.from_branches([index.get(b["parent"], -1) for b in branches], [b["points"] for b in branches])
    measured = any("sections" in branch for branch in branches)
    return replace(
        tree,
        ids=np.array(list(index)),
        radii=np.array(per_point("radii", None), dtype=float),
        bridged=np.array(per_point("bridged", False), dtype=bool),
        leaked=np.array([bool(branch.get("leaked")) for branch in branches]),
        sections=np.array(per_point("sections", [None] * 3), dtype=float) if measured else None,
    )


def _listed(values: np.ndarray) -> list[Any]:
    rounded = values.round(4).astype(object)
    rounded[np.isnan(values)] = None
    return rounded.tolist()
