"""Reads a tree file for its labels, which a user's corrections in it may have left out of date."""

from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.labeling.nomenclature import BRONCHI, lineage, parse
from airwaytree.labeling.pins import consistent_pins
from airwaytree.study.analysis import analyze_tree
from airwaytree.study.inputs.tree_file import file_notes, method_of, read_tree_input, settings_for, used_own_atlas
from airwaytree.study.settings import Settings
from airwaytree.tree import Note, StoredTree, apply_corrections


def read_corrected_tree(path: Path, names: bool = True) -> tuple[StoredTree, list[Note]]:
    """The tree with columns that follow its corrections, and what the user should hear about the file.

    It is named again only if they do not follow them yet, so a labelled tree keeps its own labels. Without `names`,
    a corrected tree comes with no columns.
    """
    stored = read_tree_input(path)
    notes = file_notes(path, stored)
    if not stored.corrections:
        return stored, notes
    corrected = apply_corrections(stored.tree, stored.corrections)
    if not names:
        return StoredTree(corrected.tree, {}, (), stored.header), [*notes, *corrected.notes]
    try:
        if len(corrected.tree) == len(stored.tree) and _columns_follow(stored, corrected.pins):
            return stored, [*notes, *corrected.notes]
        solved, own_notes = _named_again(stored, path)
    except InputError as error:
        raise InputError(f"The corrections in {path} cannot be applied: {error}") from error
    return solved, notes + own_notes


def _columns_follow(stored: StoredTree, all_pins: dict[int, str]) -> bool:
    tree = stored.tree
    names, segments = (stored.columns.get(key, [None] * len(tree)) for key in ("name", "segment"))
    if all_pins.keys() & set(stored.renamed):
        return False
    pins, _ = consistent_pins(tree, {branch: parse(name) for branch, name in all_pins.items()})
    for branch, code in pins.items():
        if not names[branch] or parse(names[branch]) != code:
            return False
        below = {parse(segments[b]) for b in tree.subtree(branch).nonzero()[0] if segments[b]}
        if BRONCHI[code].level != "variant" and any(s not in lineage(code) and code not in lineage(s) for s in below):
            return False
    return True


def _named_again(stored: StoredTree, path: Path) -> tuple[StoredTree, list[Note]]:
    if used_own_atlas(stored):  # the bundled atlas could change names that the user has checked
        raise InputError("it was named with your own atlas. Run analyze again with that --atlas, and give its result.")
    analysis = analyze_tree(stored.tree, settings_for(stored, Settings(method=method_of(stored))), stored.corrections)
    kept = analysis.tree.ids.tolist()
    old_index = {key: index for index, key in enumerate(stored.tree.ids.tolist())}
    columns = {key: [values[old_index[branch]] for branch in kept] for key, values in stored.columns.items()}
    columns |= analysis.columns() | {"pinned": analysis.naming.pinned.tolist()}
    pins = tuple(correction for correction in stored.corrections if correction.action == "name")
    message = f"{path} was named again around its corrections, with the bundled atlas and model. {analysis.applied()}"
    notes = [Note("tree-edited", message), *(note for note in analysis.notes if note not in stored.tree.notes)]
    return StoredTree(analysis.tree, columns, pins, stored.header), notes
