"""Small helpers for Qt's own widgets."""

from collections.abc import Mapping
from math import floor, isnan
from pathlib import Path
from typing import Any

import qt

from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import SEGMENTATION, is_ct, segment_names


def fill_box(box: Any, items: Mapping[str, str], chosen: str | None = None) -> None:
    """Give a combo box these keys and texts, and select one (default: the one it has, else the first)."""
    chosen = chosen_key(box) if chosen is None else chosen
    box.clear()
    for key, text in items.items():
        box.addItem(text, key)
    select_key(box, chosen)


def select_key(box: Any, key: str | None) -> None:
    box.currentIndex = max(box.findData(key or ""), 0)


def chosen_key(box: Any) -> str:
    return box.itemData(box.currentIndex) or ""


def set_text(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)


def percent(chance: float | str | None) -> str:
    """Rounded down, so that no doubtful name reads as 90%, and none as certain. Empty where there is no number."""
    return f"{min(floor(100 * chance + 1e-6), 99)}%" if isinstance(chance, float) and not isnan(chance) else ""


def ask_file_to_open(parent: Any, title: str, suffix: str) -> str:
    """Offers all files too, because on Linux a name is saved just as it was typed, which may be without a suffix."""
    return qt.QFileDialog.getOpenFileName(parent, title, "", f"*{suffix};;*")


def ask_file_to_save(parent: Any, title: str, suggestion: str) -> str:
    """A bare name would start the dialog in the working folder, which can be Slicer's own and go with it."""
    path = Path.home() / suggestion
    return qt.QFileDialog.getSaveFileName(parent, title, str(path), f"*{path.suffix}")


class MaskChooser:
    """A node selector, and under it a list of the node's segments, or for a volume a field for label values."""

    def __init__(self, selector: Any, box: Any) -> None:
        self.selector, self.box = selector, box
        self._shown: Any = None

    @property
    def node(self) -> Any:
        return self.selector.currentNode()

    @property
    def has_new_node(self) -> bool:
        """A selector also signals when its node is renamed, or when one listed above it is deleted."""
        return self.node is not self._shown

    @property
    def segment(self) -> str | None:
        typed = self.box.editable and self.box.currentText != self.box.itemText(0)
        return (self.box.currentText.strip() if typed else chosen_key(self.box)) or None

    def show(self, segment: str | None) -> None:
        self._shown = self.node
        has_labels = self.node is not None and not is_ct(self.node)
        self.box.editable = has_labels and not self.node.IsA(SEGMENTATION)
        self.box.enabled = has_labels
        choices = {segment: segment} if segment and self.box.editable else segment_names(self.node)
        fill_box(self.box, {"": _("Automatic"), **choices}, segment or "")
