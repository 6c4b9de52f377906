"""What a tree file says besides its tree: how it was made, what a user corrected, and what to warn of."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import parse
from airwaytree.study.inputs.case import stored_measure
from airwaytree.study.results.layout import newer_result
from airwaytree.study.settings import Settings
from airwaytree.tree import Correction, Note, StoredTree, apply_corrections, read_stored_tree

MOST_BRANCHES_LISTED = 10


def read_tree_input(path: Path) -> StoredTree:
    """A stored tree whose pinned names are all names of bronchi."""
    stored = read_stored_tree(path)
    for correction in stored.corrections:
        try:
            if correction.name:
                parse(correction.name)
        except InputError as error:
            raise InputError(f"{path.name} has a pinned name that cannot be used: {error}") from error
    return stored


def settings_for(stored: StoredTree, given: Settings) -> Settings:
    """What was declared about the subject holds until other is given. Otherwise left and right could swap."""
    earlier = _made_by(stored, "settings", dict)
    return replace(
        given,
        orientation=given.orientation or str(earlier.get("orientation") or "") or None,
        height_cm=given.height_cm or stored_measure(earlier, "height_cm"),
    )


def method_of(stored: StoredTree) -> str:
    return str(_made_by(stored, "settings", dict).get("method", Settings.method))


def atlas_of(stored: StoredTree) -> str:
    """Empty, unless this program named the tree. Then it starts with "bundled" or "custom"."""
    return _made_by(stored, "atlas", str)


def used_own_atlas(stored: StoredTree) -> bool:
    return atlas_of(stored).startswith("custom")


def all_corrections(path: Path, stored: StoredTree) -> list[Correction]:
    """Those behind a stored tree, with the deletions already made, to apply to a fresh extraction of its mask."""
    try:
        points = [(float(r), float(a), float(s)) for r, a, s in stored.header.get("deleted", ())]
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f'{path.name} is not a valid tree file: "deleted" must list RAS points.') from error
    return [*(Correction("delete", point) for point in points), *stored.corrections]


def file_notes(path: Path, stored: StoredTree) -> list[Note]:
    notes = unpinned_notes(path, stored)
    if newer := newer_result(path):
        message = f"{path} may be out of date: a newer result, {newer.name}, stands beside it. Give that one instead."
        notes.append(Note("newer-result", message))
    return notes


def other_settings_notes(path: Path, stored: StoredTree, settings: Settings) -> list[Note]:
    """Where the defaults may give other names than the file has."""
    lapsed = {
        "--atlas": used_own_atlas(stored) and settings.atlas is None,
        "--method": method_of(stored) != settings.method == Settings.method,
    }
    return [
        Note("other-settings", f"{path.name} was named with another {option}. Give it again to keep those names.")
        for option in lapsed
        if lapsed[option]
    ]


def unpinned_notes(path: Path, stored: StoredTree) -> list[Note]:
    if not stored.renamed:
        return []
    pins = apply_corrections(stored.tree, [c for c in stored.corrections if c.action == "name"]).pins
    names = stored.columns.get("name", [None] * len(stored.tree))
    ids = [str(stored.tree.ids[b]) for b in stored.renamed if b not in pins or pins[b] != names[b]]
    listed = ", ".join(ids[:MOST_BRANCHES_LISTED]) + " and more" * (len(ids) > MOST_BRANCHES_LISTED)
    message = (
        f"Edited names in {path.name} were ignored as corrections, because they are not pinned: branch {listed}. "
        'Add "pinned": true to each.'
    )
    return [Note("edit-not-pinned", message)] if ids else []


def _made_by(stored: StoredTree, key: str, kind: type) -> Any:
    made_by = stored.header.get("made_by")
    value = made_by.get(key) if isinstance(made_by, dict) else None
    return value if isinstance(value, kind) else kind()
