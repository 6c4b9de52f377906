"""A tree file as an input: its corrections as they stand today, and the settings that it was made with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from airwaytree.labeling.nomenclature import LOBES
from airwaytree.study.case import stored_measure
from airwaytree.study.corrections import applied_corrections, check_names, deletions_behind, read_corrections
from airwaytree.study.folder import CORRECTIONS, ResultFolder
from airwaytree.study.settings import Settings
from airwaytree.study.sources import Scan
from airwaytree.tree import Note, StoredTree, read_stored_tree


def read_tree_input(path: Path) -> tuple[StoredTree, bool]:
    """A stored tree with the corrections still to apply, and whether they have changed since it was written.

    A case's tree takes them from its folder, where a user may have added some since the last run.
    """
    stored, folder = read_stored_tree(path), ResultFolder(path.parent)
    check_names(stored.corrections, path)
    pinned_by_hand = bool(atlas_of(stored)) and any(stored.columns.get("pinned", ()))
    if "case" not in folder.record or path not in folder.trees():
        return stored, pinned_by_hand
    wanted, done = read_corrections(folder.path), deletions_behind(stored, path)
    taken_back = set(applied_corrections(folder)) - set(wanted)
    own = [one for one in stored.corrections if one not in taken_back and one not in wanted]
    corrections = (*own, *(one for one in wanted if one not in done))
    tree = stored.tree
    if taken_back & set(done):
        message = f"{path} still lacks a branch whose deletion is no longer in {CORRECTIONS}. Analyze the case again."
        tree = replace(tree, notes=(*tree.notes, Note("deletion-taken-back", message)))
    return replace(stored, tree=tree, corrections=corrections), pinned_by_hand or corrections != stored.corrections


def settings_for(stored: StoredTree, given: Settings) -> Settings:
    """What was declared about the subject holds until other is given. Otherwise left and right could swap."""
    earlier = _made_by(stored, "settings", dict)
    return replace(
        given,
        orientation=given.orientation or str(earlier.get("orientation") or "") or None,
        height_cm=given.height_cm or stored_measure(earlier, "height_cm"),
        removed_lobes=given.removed_lobes or tuple(lobe for lobe in LOBES if lobe in str(earlier.get("removed_lobes"))),
    )


def stored_scan(stored: StoredTree) -> Scan:
    segmenter, kernel = (_made_by(stored, key, str) or None for key in ("segmenter", "kernel"))
    return Scan(segmenter, _made_by(stored, "slice_thickness_mm", float) or None, kernel)


def method_of(stored: StoredTree) -> str:
    return str(_made_by(stored, "settings", dict).get("method", Settings.method))


def atlas_of(stored: StoredTree) -> str:
    """Empty, unless this program named the tree. Then it starts with "bundled" or "custom"."""
    return _made_by(stored, "atlas", str)


def used_own_atlas(stored: StoredTree) -> bool:
    return atlas_of(stored).startswith("custom")


def other_settings_notes(path: Path, stored: StoredTree, settings: Settings) -> list[Note]:
    """Where the defaults may give other names than the file has."""
    lapsed = {
        "atlas": used_own_atlas(stored) and settings.atlas is None,
        "method": method_of(stored) != settings.method == Settings.method,
    }
    return [
        Note("other-settings", f"{path.name} was named with another {setting}. Give it again to keep those names.")
        for setting in lapsed
        if lapsed[setting]
    ]


def _made_by(stored: StoredTree, key: str, kind: type) -> Any:
    made_by = stored.header.get("made_by")
    value = made_by.get(key) if isinstance(made_by, dict) else None
    return value if isinstance(value, kind) else kind()
