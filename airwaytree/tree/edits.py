"""Telling what a user has changed by hand in a tree file, from its record of the labels that were written.

A branch whose name and segment disagree does not show by itself which of the two was edited.
"""

from typing import Any

from airwaytree.errors import InputError
from airwaytree.tree.parsing import is_true

_TERRITORIES = ("lobe", "segment", "subsegment")


def record_of(branches: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The name and territories of each named branch, by its id."""
    return {str(b["id"]): [b.get(key) for key in ("name", *_TERRITORIES)] for b in branches if b.get("name")}


def renamed_branches(branches: list[dict[str, Any]], record: Any) -> tuple[int, ...]:
    """The indices of the branches with another name than was written. Refuses a pin that may mean either of two."""
    if not isinstance(record, dict) or not all(isinstance(labels, list) and labels for labels in record.values()):
        return ()
    renamed = []
    for index, branch in enumerate(branches):
        name, *territories = record.get(str(branch["id"]), [None])
        if (branch.get("name") or None) != name:
            renamed.append(index)
        elif is_true(branch.get("pinned"), "pinned"):
            for key, written in zip(_TERRITORIES, territories, strict=False):
                if branch.get(key) != written:
                    raise InputError(
                        f'branch {branch["id"]!r} is pinned and its "{key}" was changed to {branch.get(key)!r:.40}, '
                        f'but its "name" is still {name!r:.40}. A pin goes by the "name", so change that instead.'
                    )
    return tuple(renamed)
