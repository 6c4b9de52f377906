"""The labelling panel's Review tab: one list with findings first, and corrections to the branch that is selected."""

from collections.abc import Callable
from math import isnan
from typing import Any, NamedTuple

import qt
import slicer

from airwaytree.labeling.nomenclature import BRONCHI, describe
from airwaytree.panel.panel import Panel
from airwaytree.panel.widgets import chosen_key, fill_box, percent, set_text
from airwaytree.scene.branches import index_of, possible_names, what_changed
from airwaytree.scene.case import place_in, placing_in, toolbar_left_alone
from airwaytree.scene.display import views
from airwaytree.scene.display.nodes import POINT_LIST, last_point, read_table
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.logic.base import Nodes
from airwaytree.scene.logic.names import NamesLogic

ORDER = ("stenosis", "note", "doubtful", "variant", "blocked", "named")  # of the kinds of row
PICK_WITHIN_MM = 5.0  # about ten pixels of a view that shows the whole tree


class Review:
    def __init__(self, panel: Panel, logic: NamesLogic, corrected: Callable[[], None]) -> None:
        self.panel, self.logic, self.ui, self._corrected = panel, logic, panel.ui, corrected
        self.branch: int | None = None  # its number in the tables
        self._name: str | None = None  # the name that it has now
        ui = self.ui
        self._list = ReviewList(ui.branchTable)
        ui.branchTable.connect("itemSelectionChanged()", panel.guarded(lambda: self._select(*self._list.place)))
        self.picker = Picker(panel)
        panel.on_click(ui.pickButton, lambda: self.picker.start(self._picked))
        panel.on_click(ui.confirmButton, lambda: self.correct(logic.rename, self.branch, self._name))
        panel.on_click(ui.renameButton, lambda: self.correct(logic.rename, self.branch, chosen_key(ui.nameBox)))
        panel.on_click(ui.swapButton, lambda: self.correct(logic.swap, self.branch, chosen_key(ui.nameBox)))
        panel.on_click(ui.deleteButton, lambda: self.correct(logic.delete, self.branch))
        panel.on_click(ui.undoButton, lambda: self.correct(logic.undo))
        panel.on_click(ui.curveButton, self._draw_curve)

    def show(self, results: Nodes, idle: bool) -> None:
        ui, case, usable = self.ui, self.panel.case, idle and bool(results)
        if "highlight" not in results:  # it goes when the results are redrawn, as branch numbers may change
            self.branch = None
        self._list.show(review_rows(results), self.branch)
        ui.branchTable.enabled = ui.pickButton.enabled = usable
        for widget in (ui.nameBox, ui.renameButton, ui.swapButton, ui.deleteButton, ui.curveButton):
            widget.enabled = usable and self.branch is not None
        ui.confirmButton.enabled = usable and self.branch is not None and self._name is not None
        ui.undoButton.enabled = usable and bool(case and case.choices.steps_to_undo)
        if self.branch is None:
            ui.nameBox.clear()
            was_deleted = results and "table" not in results
            set_text(
                ui.selectedLabel,
                _("The table of names was deleted. Press Apply.")
                if was_deleted
                else _("Select a row, or pick any branch in a view."),
            )

    def correct(self, correction: Callable[..., Any], *arguments: Any) -> None:
        node = self.panel.node
        before, results = self.logic.analysis(node), correction(node, *arguments)
        if self.panel.case is None:  # the chosen input was the named segments, edited, and has now been set aside
            self.panel.go_to(results)
        self.panel.message = what_changed(before, self.logic.analysis(node))
        self.panel.warn_again()
        self._corrected()
        self.ui.branchTable.setFocus()  # so that the arrow keys carry on through the list

    def _draw_curve(self) -> None:
        if self.branch is not None:
            curve = self.logic.centerline(self.panel.node, self.branch)
            message = _("Made the curve {name}, {length:.1f} mm long.")
            self.panel.message = message.format(name=curve.GetName(), length=curve.GetCurveLengthWorld())

    def _picked(self, point: Any) -> None:
        self._select(self.logic.branch_at(self.panel.node, point, PICK_WITHIN_MM), point)

    def _select(self, branch: int | None, point: Any) -> None:
        if branch is None:  # a row about the whole case
            if case := self.panel.case:
                case.remove_results("names.highlight")
            return
        self.logic.highlight(self.panel.node, branch, point)
        analysis = self.logic.analysis(self.panel.node)
        index, naming = index_of(analysis, branch), analysis.naming
        name, territory = naming.names[index], naming.subsegments[index] or naming.segments[index]
        within = _("a branch of {name}").format(name=territory) if territory else _("an unnamed branch")
        diameter, wall = analysis.branches.diameters[index], analysis.walls.thicknesses[index]
        parts = [_("Selected: {what}").format(what=name or within)]
        parts += [] if isnan(diameter) else [_("mean lumen {mm:.1f} mm").format(mm=diameter)]
        parts += [] if isnan(wall) else [_("wall {mm:.1f} mm").format(mm=wall)]
        self.branch, self._name = branch, name
        set_text(self.ui.selectedLabel, ", ".join(parts))
        offered = {code: describe(code) for code in possible_names(analysis, index)}
        likeliest = next((code for code in (naming.runners_up[index], name, territory) if code in offered), "")
        fill_box(self.ui.nameBox, offered, likeliest)


class Row(NamedTuple):
    kind: str  # one of ORDER
    cells: tuple[str, str, str, str]  # name, description, and the two confidences
    branch: int | None  # its number
    point: tuple[float, ...] | None = None  # RAS, where it is not the branch's middle


def review_rows(results: Nodes) -> list[Row]:
    """From the tables in the scene, so that the two cannot disagree."""
    names, findings = (
        [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        for table in (read_table(results[role]) if role in results else {} for role in ("table", "findings"))
    )
    return sorted([*map(_name_row, names), *map(_finding_row, findings)], key=lambda row: ORDER.index(row.kind))


def _finding_row(entry: dict[str, Any]) -> Row:
    place = (entry["branch"], (entry["r_mm"], entry["a_mm"], entry["s_mm"])) if entry["branch"] >= 0 else (None, None)
    return Row(entry["kind"], (entry["name"], entry["finding"], "", ""), *place)


def _name_row(entry: dict[str, Any]) -> Row:
    name, description, is_doubtful = entry["name"], entry["full_name"], entry["status"] == "doubtful"
    if is_doubtful and entry["runner_up"]:
        description = _("{description}, or {other}").format(description=description, other=entry["runner_up"])
    stem, territory = percent(entry.get("stem_confidence")), percent(entry["confidence"])
    if name in BRONCHI and BRONCHI[name].level == "subsegment":  # its segment's row has the rest
        description, territory = description.rpartition(", ")[2], ""
    if entry["status"] == "pinned":
        stem, territory = _("pinned"), ""
    cells = (name + "?" * is_doubtful, description, stem, territory)
    return Row("doubtful" if is_doubtful else "named", cells, entry["branch"])


class ReviewList:
    def __init__(self, widget: Any) -> None:
        self.widget = widget
        self._rows: list[Row] = []
        widget.columnCount = 4
        widget.setHorizontalHeaderLabels([_("Name"), _("Description"), _("Stem"), _("Territory")])
        widget.horizontalHeaderItem(2).setToolTip(_("The probability that this very branch is that bronchus."))
        widget.horizontalHeaderItem(3).setToolTip(_("The probability that this branch lies in its territory."))
        widget.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        widget.horizontalHeader().setSectionResizeMode(1, qt.QHeaderView.Stretch)
        widget.horizontalHeader().connect("sectionResized(int,int,int)", self._fit_rows)

    @property
    def place(self) -> tuple[int | None, Any]:
        """The current row's branch and point."""
        row = self.widget.currentRow()
        return (self._rows[row].branch, self._rows[row].point) if row >= 0 else (None, None)

    def show(self, rows: list[Row], selected_branch: int | None) -> None:
        self.widget.blockSignals(True)
        if rows != self._rows:
            self._fill(rows)
        if self.place[0] != selected_branch:  # a branch can have two rows, so the current one stays if it fits
            numbers = [row.branch for row in rows]
            is_listed = selected_branch is not None and selected_branch in numbers
            self.widget.setCurrentCell(numbers.index(selected_branch) if is_listed else -1, 0)
        self.widget.blockSignals(False)

    def _fill(self, rows: list[Row]) -> None:
        self._rows = rows
        self.widget.clearSpans()
        self.widget.rowCount = 0
        self.widget.rowCount = len(rows)
        bold = qt.QFont()
        bold.setBold(True)
        for number, row in enumerate(rows):
            for column, text in enumerate(row.cells):
                item = qt.QTableWidgetItem(text)
                if row.kind != "named" and column != 1:
                    item.setFont(bold)
                self.widget.setItem(number, column, item)
            if row.point or row.branch is None:  # a finding has no confidence, and its sentence needs the room
                self.widget.setSpan(number, 1, 1, 3)
        self._fit_rows()
        self.widget.scrollToTop()  # where the findings are

    def _fit_rows(self) -> None:
        """Qt would fit a finding's sentence to its first column alone."""
        widget = self.widget
        widget.resizeRowsToContents()
        width = sum(map(widget.columnWidth, (1, 2, 3))) - 12  # less the cell's margins
        for number, row in enumerate(self._rows):
            if widget.columnSpan(number, 1) > 1:
                text = widget.fontMetrics().boundingRect(0, 0, width, 0, qt.Qt.TextWordWrap, row.cells[1])
                widget.setRowHeight(number, text.height() + 6)


class Picker:
    """Takes one click in a view. It lands in a hidden point list, which Slicer places on what is under the mouse."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._pointer: Any = None
        self._users_node: tuple[str | None, str | None] | None = None  # what the toolbar placed in before
        self._soon = qt.QTimer()  # Slicer is still at work on the click when it tells of it
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._finish)
        self._interaction = panel.scene.GetFirstNodeByClass("vtkMRMLInteractionNode")
        panel.addObserver(self._interaction, self._interaction.InteractionModeChangedEvent, self._mode_changed)

    def start(self, picked: Callable[[Any], None]) -> None:
        """`picked` is given the RAS point."""
        scene, self._picked = self._panel.scene, picked
        if self._pointer is None or self._pointer.GetScene() is None:
            with toolbar_left_alone(scene):
                self._pointer = _hidden_point_list()
        self._users_node = self._users_node or placing_in(scene)
        views.start_placing(self._pointer)

    def _mode_changed(self, *_event: Any) -> None:
        if self._users_node:
            self._soon.start()

    def _finish(self) -> None:
        """After the click, or after the user has thought better of it."""
        scene, pointer = self._panel.scene, self._pointer
        is_active = placing_in(scene)[0] == pointer.GetID()
        is_waiting = is_active and self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        if is_waiting or not self._users_node:
            return
        if is_active:
            place_in(scene, *self._users_node)
        self._users_node = None
        if pointer.GetNumberOfDefinedControlPoints():
            point = last_point(pointer)
            pointer.RemoveAllControlPoints()
            self._panel.guarded(lambda: self._picked(point))()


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
