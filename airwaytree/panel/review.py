"""The labelling panel's table of names, and the buttons that correct the selected branch."""

from math import isnan
from typing import Any

import qt

from airwaytree.labeling.nomenclature import BRONCHI, describe
from airwaytree.panel.panel import Panel
from airwaytree.panel.widgets import chosen_key, fill_box, select_key
from airwaytree.scene import views
from airwaytree.scene.branches import ANATOMICAL_ORDER, index_of
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.logic import Nodes
from airwaytree.scene.markups import POINT_LIST, last_point
from airwaytree.scene.names_logic import NamesLogic


class Review:
    def __init__(self, panel: Panel, logic: NamesLogic) -> None:
        self.panel, self.logic, self.ui = panel, logic, panel.ui
        self.branch: int | None = None  # its number in the tables
        self._rows: list[tuple[int, list[str]]] = []
        self._pointer: Any = None
        ui = self.ui
        ui.branchTable.columnCount = 4
        ui.branchTable.setHorizontalHeaderLabels([_("Name"), _("Confidence"), _("Runner-up"), _("Full name")])
        fill_box(ui.nameBox, {code: describe(code) for code in ANATOMICAL_ORDER})
        ui.branchTable.connect("itemSelectionChanged()", panel.guarded(self._row_chosen))
        panel.on_click(ui.renameButton, lambda: logic.rename(panel.node, self._selected, chosen_key(ui.nameBox)))
        panel.on_click(ui.swapButton, lambda: logic.swap(panel.node, self._selected, chosen_key(ui.nameBox)))
        panel.on_click(ui.deleteButton, lambda: logic.delete(panel.node, self._selected))
        panel.on_click(ui.undoButton, lambda: logic.undo(panel.node))
        panel.on_click(ui.curveButton, lambda: logic.centerline(panel.node, self._selected))
        panel.on_click(ui.pickButton, self._start_picking)

    @property
    def _selected(self) -> int:
        return -1 if self.branch is None else self.branch

    def show(self, results: Nodes) -> None:
        ui, case = self.ui, self.panel.case
        if "highlight" not in results:  # it goes when the results are redrawn, as branch numbers may change
            self.branch = None
        rows = _rows_of(results["table"].GetTable()) if "table" in results else []
        ui.branchTable.blockSignals(True)
        if rows != self._rows:
            self._fill(rows)
        numbers = [number for number, _texts in rows]
        if self.branch in numbers:
            ui.branchTable.selectRow(numbers.index(self.branch))
        else:
            ui.branchTable.clearSelection()
        ui.branchTable.blockSignals(False)
        for widget in (ui.nameBox, ui.renameButton, ui.swapButton, ui.deleteButton, ui.curveButton):
            widget.enabled = self.branch is not None
        ui.undoButton.enabled = bool(case and case.choices.steps)
        if self.branch is None:
            ui.selectedLabel.text = _("Select a row, or pick any branch in a view.")

    def _fill(self, rows: list[tuple[int, list[str]]]) -> None:
        self._rows, table = rows, self.ui.branchTable
        table.rowCount = len(rows)
        for row, (_number, texts) in enumerate(rows):
            for column, text in enumerate(texts):
                table.setItem(row, column, qt.QTableWidgetItem(text))
        table.resizeColumnsToContents()

    def _row_chosen(self) -> None:
        if (row := self.ui.branchTable.currentRow()) >= 0:
            self._select(self._rows[row][0])

    def _select(self, branch: int) -> None:
        self.logic.highlight(self.panel.node, branch)
        analysis = self.logic.analysis(self.panel.node)
        index, naming = index_of(analysis, branch), analysis.naming
        name, territory = naming.names[index], naming.subsegments[index] or naming.segments[index]
        within = (
            _("an unnamed branch of {name}").format(name=describe(territory)) if territory else _("an unnamed branch")
        )
        self.branch = branch
        self.ui.selectedLabel.text = _("Selected: {what}.").format(what=describe(name) if name else within)
        select_key(self.ui.nameBox, naming.runners_up[index] or name or territory)

    def _start_picking(self) -> None:
        """The click lands in a hidden point list, which Slicer places on whatever is under the mouse."""
        if self._pointer is None or self._pointer.GetScene() is None:
            self._pointer = self.panel.scene.CreateNodeByClass(POINT_LIST)
            self._pointer.UnRegister(None)
            self._pointer.SetHideFromEditors(True)
            self._pointer.SetSaveWithScene(False)
            self.panel.scene.AddNode(self._pointer)
            self._pointer.CreateDefaultDisplayNodes()
            self._pointer.GetDisplayNode().SetSaveWithScene(False)
            self._pointer.GetDisplayNode().SetPointLabelsVisibility(False)
            self.panel.addObserver(self._pointer, self._pointer.PointPositionDefinedEvent, self._placed)
        self._pointer.RemoveAllControlPoints()
        self._pointer.SetDisplayVisibility(True)
        views.start_placing(self._pointer)

    def _placed(self, *_event: Any) -> None:
        self._pointer.SetDisplayVisibility(False)
        self.panel.guarded(lambda: self._select(self.logic.branch_at(self.panel.node, last_point(self._pointer))))()


def _rows_of(table: Any) -> list[tuple[int, list[str]]]:
    """Each row's branch number and texts, from the table in the scene, so that the two cannot disagree."""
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
