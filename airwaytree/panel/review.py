"""The labelling panel's Review section: selecting a branch, and correcting it."""

from collections.abc import Callable
from typing import Any

from airwaytree.labeling.nomenclature import describe
from airwaytree.panel.name_table import NameTable
from airwaytree.panel.panel import Panel
from airwaytree.panel.picker import Picker
from airwaytree.panel.widgets import chosen_key, fill_box
from airwaytree.scene.branches import index_of, possible_names
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.logic import Nodes
from airwaytree.scene.names_logic import NamesLogic
from airwaytree.scene.summary import what_changed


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
