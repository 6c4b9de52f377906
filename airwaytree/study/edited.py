"""Reads a tree file for its labels, which a user's corrections in it may have left out of date."""

from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.study.case import stored_measure
from airwaytree.study.layout import newer_result
from airwaytree.study.settings import DEFAULTS, Settings
from airwaytree.tree import Note, StoredTree, apply_corrections, read_stored_tree

MOST_BRANCHES_LISTED = 10


def read_corrected_tree(path: Path) -> tuple[StoredTree, list[Note]]:
    """The tree with columns that follow its corrections, and what the user should hear about the file.

    It is named again only if they do not follow them yet, so a labelled tree keeps its own labels.
    """
    stored = read_stored_tree(path)
    notes = file_notes(path, stored)
    if not stored.corrections:
        return stored, notes
    try:
        if _columns_follow_corrections(stored):
            return stored, [*notes, *apply_corrections(stored.tree, stored.corrections).notes]
        solved, own_notes = _named_again(stored, path)
    except InputError as error:
        raise InputError(f"The corrections in {path} cannot be applied: {error}") from error
    return solved, notes + own_notes


def file_notes(path: Path, stored: StoredTree) -> list[Note]:
    notes = unpinned_notes(path, stored)
    if newer := newer_result(path):
        message = f"{path} may be out of date: a newer result, {newer.name}, stands beside it. Give that one instead."
        notes.append(Note("newer-result", message))
    return notes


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


def _columns_follow_corrections(stored: StoredTree) -> bool:
    from airwaytree.labeling.nomenclature import BRONCHI, lineage, parse
    from airwaytree.labeling.pins import consistent_pins

    tree, corrected = stored.tree, apply_corrections(stored.tree, stored.corrections)
    if len(corrected.tree) < len(tree):
        return False
    names, segments = (stored.columns.get(key, [None] * len(tree)) for key in ("name", "segment"))
    if corrected.pins.keys() & set(stored.renamed):
        return False
    pins, _ = consistent_pins(tree, {branch: parse(name) for branch, name in corrected.pins.items()})
    for branch, code in pins.items():
        if not names[branch] or parse(names[branch]) != code:
            return False
        below = {parse(segments[b]) for b in tree.subtree(branch).nonzero()[0] if segments[b]}
        if BRONCHI[code].level != "variant" and any(s not in lineage(code) and code not in lineage(s) for s in below):
            return False
    return True


def _named_again(stored: StoredTree, path: Path) -> tuple[StoredTree, list[Note]]:
    from airwaytree.study.analysis import analyze_tree

    analysis = analyze_tree(stored.tree, _settings_of(stored), stored.corrections)
    kept = analysis.tree.ids.tolist()
    old_index = {key: index for index, key in enumerate(stored.tree.ids.tolist())}
    columns = {key: [values[old_index[branch]] for branch in kept] for key, values in stored.columns.items()}
    columns |= analysis.columns() | {"pinned": analysis.naming.pinned.tolist()}
    pins = tuple(correction for correction in stored.corrections if correction.action == "name")
    message = f"{path} was named again around its corrections, with the bundled atlas and model. {analysis.applied()}"
    notes = [Note("tree-edited", message), *(note for note in analysis.notes if note not in stored.tree.notes)]
    return StoredTree(analysis.tree, columns, pins, stored.header), notes


def _settings_of(stored: StoredTree) -> Settings:
    """Those that made the file, so that left and right stay as they were."""
    made_by = stored.header.get("made_by")
    given = made_by.get("settings") if isinstance(made_by, dict) else None
    given = given if isinstance(given, dict) else {}
    return Settings(
        method=str(given.get("method", DEFAULTS.method)),
        orientation=str(given.get("orientation", DEFAULTS.orientation)),
        height_cm=stored_measure(given, "height_cm"),
    )
