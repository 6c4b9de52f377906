"""The labelling panel's table of names."""

from math import isnan
from typing import Any

import qt

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene.i18n import tr as _

Rows = list[tuple[int, list[str]]]  # each row's branch number and texts


class NameTable:
    """Shows the table that is in the scene, so that the two cannot disagree."""

    def __init__(self, widget: Any) -> None:
        self.widget = widget
        self._rows: Rows = []
        widget.columnCount = 4
        widget.setHorizontalHeaderLabels([_("Name"), _("Confidence"), _("Runner-up"), _("Full name")])

    @property
    def branch(self) -> int | None:
        """The number of the current row's branch."""
        row = self.widget.currentRow()
        return self._rows[row][0] if row >= 0 else None

    def show(self, table_node: Any, selected_branch: int | None) -> None:
        rows = _rows_of(table_node.GetTable()) if table_node else []
        self.widget.blockSignals(True)
        if rows != self._rows:
            self._fill(rows)
        numbers = [number for number, _texts in rows]
        if selected_branch in numbers:
            self.widget.selectRow(numbers.index(selected_branch))
        else:
            self.widget.clearSelection()
        self.widget.blockSignals(False)

    def _fill(self, rows: Rows) -> None:
        self._rows = rows
        self.widget.rowCount = len(rows)
        for row, (_number, texts) in enumerate(rows):
            for column, text in enumerate(texts):
                self.widget.setItem(row, column, qt.QTableWidgetItem(text))
        self.widget.resizeColumnsToContents()


def _rows_of(table: Any) -> Rows:
    rows = []
    for row in range(table.GetNumberOfRows()):
        branch, name, confidence, status, runner_up, full_name = (
            table.GetValueByName(row, column).ToString()
            for column in ("branch", "name", "confidence", "status", "runner_up", "full_name")
        )
        # Rounding up to 100% would promise certainty.
        chance = "" if not confidence or isnan(float(confidence)) else f"{min(float(confidence), 0.99):.0%}"
        if name in BRONCHI and BRONCHI[name].level == "subsegment":  # the figure says nothing about its letter
            chance = _("{chance} for {segment}").format(chance=chance, segment=BRONCHI[name].parent)
        chance = {"pinned": _("pinned"), "doubtful": _("{chance}, check").format(chance=chance)}.get(status, chance)
        rows.append((int(branch), [name, chance, runner_up, full_name]))
    return rows
