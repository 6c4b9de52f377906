"""The AirwayTreeHMM panel."""

from pathlib import Path

import qt

from airwaytree.panel import packages
from airwaytree.panel.panel import Panel
from airwaytree.panel.widgets import ask_file_to_open, ask_file_to_save, chosen_key, fill_box
from airwaytree.rules import RuleModel, bundled_model, read_model, write_model
from airwaytree.scene.display import views
from airwaytree.scene.display.tables import draw_reading_table
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.logic.base import Choose, Nodes
from airwaytree.scene.logic.rules import RulesLogic
from airwaytree.scene.stored import Choices


class RulesPanel(Panel):
    logic: RulesLogic

    def set_up(self) -> None:
        ui = self.ui
        self.model: RuleModel | None = None
        colourings = {"rule": _("Rule"), "generation": _("Generation"), "diameter": _("Diameter"), "angle": _("Angle")}
        fill_box(ui.colouringBox, colourings)
        fill_box(ui.engineBox, {"numpy": _("Expectation-maximisation"), "pyro": _("Variational (Pyro)")})
        fill_box(ui.emissionBox, {"folded": _("Folded Gaussian"), "gaussian": _("Gaussian, as published")})
        self.on_click(ui.showButton, self._show_result)
        self.on_click(ui.markupsCheck, lambda: self.results["markups"].SetDisplayVisibility(ui.markupsCheck.checked))
        self.on_click(ui.loadModelButton, self._load_model)
        self.on_click(ui.saveModelButton, self._save_model)
        self.on_click(ui.bundledModelButton, lambda: self._use_model(None))
        self.on_click(ui.fitLoadedButton, lambda: self._fit(None))
        self.on_click(ui.fitFolderButton, self._fit_folder)
        self.on_click(ui.growButton, self._grow)

    def choosing(self) -> Choose:
        return self.logic.choosing(self.model)

    def show_choices(self, choices: Choices) -> None:
        if choices.model or self.results:
            self.model = choices.rule_model()

    def show_results(self, results: Nodes, idle: bool) -> None:
        ui = self.ui
        ui.resultsPage.enabled = bool(results)
        ui.modelPage.enabled = ui.growButton.enabled = idle
        ui.bundledModelButton.enabled = self.model is not None
        ui.markupsCheck.enabled = "markups" in results
        ui.markupsCheck.checked = "markups" in results and bool(results["markups"].GetDisplayVisibility())
        titles = {
            "branches": _("Branches"),
            "bifurcations": _("Bifurcations"),
            "rules": _("Rules"),
            "transitions": _("Transitions"),
            "angle_plot": _("Plot of angles"),
            "bic_plot": _("Plot of BIC"),
        }
        fill_box(ui.resultBox, {role: title for role, title in titles.items() if role in results})
        ui.showButton.enabled = ui.resultBox.count > 0
        model = self.model or bundled_model()
        about = _("Your model: {count} rules.") if self.model else _("The bundled model: {count} rules.")
        cautions = model.provenance.get("notes") if self.model else None
        ui.modelLabel.text = " ".join([about.format(count=len(model)), *map(str, cautions or ())])

    def _show_result(self) -> None:
        role, case = chosen_key(self.ui.resultBox), self.case
        node = self.results[role]
        if case and node.IsA("vtkMRMLTableNode"):
            node = draw_reading_table(case, role, self.ui.resultBox.currentText)
        views.show_beside_views(node)

    def _use_model(self, model: RuleModel | None) -> None:
        self.model = model
        self.apply_again()

    def _load_model(self) -> None:
        if path := ask_file_to_open(self.widget, _("Load a rule model"), ".json"):
            self._use_model(read_model(path))

    def _save_model(self) -> None:
        if path := ask_file_to_save(self.widget, _("Save the rule model"), "model.json"):
            write_model(path, self.model or bundled_model())
            self.message = _("Saved {name}.").format(name=Path(path).name)

    def _fit_folder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, _("A folder of masks, trees or results")):
            self._fit([folder])

    def _fit(self, inputs: list[str] | None) -> None:
        engine = chosen_key(self.ui.engineBox)
        packages.ensure("threadpoolctl", *(["zlib_ng"] if inputs else []))  # the second reads .nii.gz files
        if engine == "pyro":
            packages.ensure_torch("pyro")
        job = self.logic.start_fit(inputs, self.ui.rulesBox.value or None, engine, chosen_key(self.ui.emissionBox))
        self.watcher.watch(job, self._use_model)

    def _grow(self) -> None:
        lungs = self.selection.lungs
        job = self.logic.start_growth(self.model, lungs.node, lungs.segment, self.ui.seedBox.value)
        self.watcher.watch(job, self.go_to)
