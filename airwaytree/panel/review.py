"""The labelling panel's Review section: selecting a branch, and correcting it."""

from collections.abc import Callable
from math import isnan
from typing import Any

import qt
import slicer

from airwaytree.labeling.nomenclature import BRONCHI, describe
from airwaytree.panel.panel import Panel
from airwaytree.panel.widgets import chosen_key, fill_box
from airwaytree.scene.branches import index_of, possible_names, what_changed
from airwaytree.scene.display import views
from airwaytree.scene.display.nodes import POINT_LIST, last_point
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.logic.base import Nodes
from airwaytree.scene.logic.names import NamesLogic

Rows = list[tuple[int, list[str]]]  # each row's branch number and texts


class Review:
    def __init__(self, panel: Panel, logic: NamesLogic) -> None:
        self.panel, self.logic, self.ui = panel, logic, panel.ui
        self.branch: int | None = None  # its number in the tables
        self._name: str | None = None  # the name that it has now
        ui = self.ui
        self._table = NameTable(ui.branchTable)
        ui.branchTable.connect("itemSelectionChanged()", panel.guarded(lambda: self._select(self._table.branch)))
        panel.on_click(ui.pickButton, Picker(panel, self._picked).start)
        panel.on_click(ui.confirmButton, lambda: self._correct(logic.rename, self.branch, self._name))
        panel.on_click(ui.renameButton, lambda: self._correct(logic.rename, self.branch, chosen_key(ui.nameBox)))
        panel.on_click(ui.swapButton, lambda: self._correct(logic.swap, self.branch, chosen_key(ui.nameBox)))
        panel.on_click(ui.deleteButton, lambda: self._correct(logic.delete, self.branch))
        panel.on_click(ui.undoButton, lambda: self._correct(logic.undo))
        panel.on_click(ui.curveButton, self._draw_curve)

    def show(self, results: Nodes) -> None:
        ui, case = self.ui, self.panel.case
        if "highlight" not in results:  # it goes when the results are redrawn, as branch numbers may change
            self.branch = None
        self._table.show(results.get("table"), self.branch)
        for widget in (ui.nameBox, ui.renameButton, ui.swapButton, ui.deleteButton, ui.curveButton):
            widget.enabled = self.branch is not None
        ui.confirmButton.enabled = self.branch is not None and self._name is not None
        ui.undoButton.enabled = bool(case and case.choices.steps)
        if self.branch is None:
            ui.nameBox.clear()
            ui.selectedLabel.text = (
                _("The table of names was deleted. Press Apply to bring it back.")
                if results and "table" not in results
                else _("Select a row, or pick any branch in a view.")
            )

    def _correct(self, correction: Callable[..., Any], *arguments: Any) -> None:
        node = self.panel.node
        before, results = self.logic.analysis(node), correction(node, *arguments)
        if self.panel.case is None:  # the chosen input was the named segments, edited, and has now been set aside
            self.panel.go_to(results)
        self.panel.message = what_changed(before, self.logic.analysis(node))

    def _draw_curve(self) -> None:
        if self.branch is not None:
            curve = self.logic.centerline(self.panel.node, self.branch)
            message = _("Made the curve {name}, {length:.1f} mm long.")
            self.panel.message = message.format(name=curve.GetName(), length=curve.GetCurveLengthWorld())

    def _picked(self, point: Any) -> None:
        self.panel.guarded(lambda: self._select(self.logic.branch_at(self.panel.node, point)))()

    def _select(self, branch: int | None) -> None:
        if branch is None:
            return
        self.logic.highlight(self.panel.node, branch)
        analysis = self.logic.analysis(self.panel.node)
        index, naming = index_of(analysis, branch), analysis.naming
        name, territory = naming.names[index], naming.subsegments[index] or naming.segments[index]
        within = (
            _("an unnamed branch of {name}").format(name=describe(territory)) if territory else _("an unnamed branch")
        )
        self.branch, self._name = branch, name
        self.ui.selectedLabel.text = _("Selected: {what}.").format(what=describe(name) if name else within)
        offered = {code: describe(code) for code in possible_names(analysis, index)}
        likeliest = next((code for code in (naming.runners_up[index], name, territory) if code in offered), "")
        fill_box(self.ui.nameBox, offered, likeliest)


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


class Picker:
    """The click lands in a hidden point list, which Slicer places on whatever is under the mouse."""

    def __init__(self, observer: Any, picked: Callable[[Any], None]) -> None:
        self._observer, self._picked = observer, picked
        self._pointer: Any = None

    def start(self) -> None:
        if self._pointer is None or self._pointer.GetScene() is None:
            self._pointer = _hidden_point_list()
            self._observer.addObserver(self._pointer, self._pointer.PointPositionDefinedEvent, self._placed)
        self._pointer.RemoveAllControlPoints()
        self._pointer.SetDisplayVisibility(True)
        views.start_placing(self._pointer)

    def _placed(self, *_event: Any) -> None:
        self._pointer.SetDisplayVisibility(False)
        self._picked(last_point(self._pointer))


def _hidden_point_list() -> Any:
    node = slicer.mrmlScene.CreateNodeByClass(POINT_LIST)
    node.UnRegister(None)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    node.GetDisplayNode().SetPointLabelsVisibility(False)
    return node
