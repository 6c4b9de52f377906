"""What the two panels share: Apply, progress, messages, and keeping up with the scene."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import scipy.optimize  # noqa: F401  (the labels need it, and this is a better time to wait than their first frame)
import slicer
import vtk

from airwaytree.errors import InputError, explained
from airwaytree.panel.selection import Selection, is_mask
from airwaytree.panel.views import rendering_paused, view_keeper
from airwaytree.panel.widgets import chosen_key, select_key, set_text
from airwaytree.scene.case import SceneCase
from airwaytree.scene.display.tubes import COLOURING
from airwaytree.scene.display.views import hide_results, show_case, show_scan
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import is_ct
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.base import Choose, Nodes, TreeLogic, warning_about
from airwaytree.scene.stored import Choices

SHARED_UI = Path(__file__).with_name("AirwayTreeInput.ui")
POLL_MS = 100


def _remedies() -> dict[str, str]:
    """Where a panel's user finds each setting that an error may ask for."""
    return {
        "labels": _("Choose it under Segment."),
        "root": _("Place a point at the top of the trachea, and choose it under Advanced."),
        "orientation": _("Set the Orientation under Advanced."),
        "atlas": _("In Airway Atlas Labeling, under Advanced, load that atlas or press Use bundled."),
    }


class Panel(slicer.util.VTKObservationMixin, ABC):
    """The scene holds all state. After every action, `refresh` makes the widgets agree with it."""

    def __init__(self, ui_path: str, logic: TreeLogic) -> None:
        super().__init__()
        self.logic, self.scene = logic, slicer.mrmlScene
        self.message = ""  # about the last action
        self._warning = ""  # about the case, for as long as it holds
        self._entered = False
        self.widget, self._own = slicer.util.loadUI(str(SHARED_UI)), slicer.util.loadUI(ui_path)
        self.shared, self.ui = map(slicer.util.childWidgetVariables, (self.widget, self._own))
        for place in range(self.ui.ownTabs.count):  # the module's tabs go before the shared ones
            title = self.ui.ownTabs.tabText(0)
            self.shared.tabs.insertTab(place, self.ui.ownTabs.widget(0), title)
        self.shared.tabs.currentIndex = 0
        self.view_keeper = view_keeper()
        self.watcher = JobWatcher(self.shared, self.guarded)
        self.selection = Selection(self.shared, lambda: self._attempt(self._case_chosen), self._input_edited)
        self.set_up()
        self.ui.colouringBox.connect("activated(int)", self.guarded(self._colour))
        self.on_click(self.shared.applyButton, self.apply)
        self.on_click(self.shared.cancelButton, lambda: self._cancel(_("Cancelled.")))
        self.addObserver(self.scene, self.scene.StartCloseEvent, self._scene_closing)
        self.addObserver(self.scene, self.scene.NodeRemovedEvent, self._node_removed)
        for event in (self.scene.EndImportEvent, self.scene.EndCloseEvent):
            self.addObserver(self.scene, event, self._scene_replaced, priority=-1.0)  # after the selectors have heard
        self.addObserver(self.scene, self.scene.NodeAddedEvent, self._node_added, priority=-1.0)
        self.addObserver(self.scene.GetFirstNodeByClass("vtkMRMLSelectionNode"), "ModifiedEvent", self._volume_shown)
        self.refresh()

    @abstractmethod
    def set_up(self) -> None:
        """Fill and connect the module's own widgets."""

    @abstractmethod
    def choosing(self) -> Choose:
        """The module's options, as they stand in the widgets."""

    @abstractmethod
    def show_choices(self, choices: Choices) -> None:
        """Set those widgets for another case."""

    @abstractmethod
    def show_results(self, results: Nodes, idle: bool) -> None:
        """The module's part of `refresh`."""

    @property
    def case(self) -> SceneCase | None:
        try:
            case = self.selection.case
            return case if case and case.choices else None
        except InputError as error:  # it was saved by a newer release
            self.message = error.worded(_remedies())
            return None

    @property
    def node(self) -> Any:
        """The node by which the logic finds this very case."""
        return self.case.node if self.case else None

    @property
    def results(self) -> Nodes:
        return case.results(self.logic.group) if (case := self.case) else {}

    def enter(self) -> None:
        self._entered = True
        self._attempt(self._catch_up)

    def exit(self) -> None:
        self._entered, self.message = False, ""

    def cleanup(self) -> None:
        self.watcher.cancel()
        self.selection.close()
        self.removeObservers()

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        button.connect("clicked()", self.guarded(action))

    def guarded(self, action: Callable[[], Any]) -> Callable[[], None]:
        """A slot for something that the user does."""

        def slot() -> None:
            self.message = ""
            self._attempt(action)

        return slot

    def apply(self) -> None:
        self._carry_on(self.logic.apply(self.selection.inputs, self.choosing(), background=True))

    def _carry_on(self, outcome: Nodes | Job) -> None:
        if isinstance(outcome, Job):
            self.watcher.watch(outcome, self._carry_on)
        else:
            self.go_to(outcome)

    def apply_again(self) -> None:
        """After an option has changed, so that the results shown are never those of another option."""
        if self.results:
            self.apply()

    def go_to(self, results: Nodes) -> None:
        self.selection.go_to(self.logic.case(results["model"]))
        self.view_keeper.update()

    def warn_again(self) -> None:
        """After something that may have removed the warning's cause."""
        if self._warning:
            self._look_at_case()

    def refresh(self) -> None:
        case, results, idle = self.case, self.results, self.watcher.job is None
        has_input = bool(case or self.selection.airways.node)
        hint = "" if has_input else _("Load a chest CT or a segmentation of its airways, and choose it as the Input.")
        lines = dict.fromkeys([self.message, self._warning if idle else "", hint])
        set_text(self.shared.statusLabel, "\n".join(filter(None, lines)))
        headline, _newline, details = (case.summary(self.logic.group) if case and results else "").partition("\n")
        set_text(self.shared.summaryLabel, "" if self.message else headline)  # a small screen has room for one
        self.ui.detailsLabel.text = details
        self.selection.hide_results_from_selectors()
        self.shared.applyButton.enabled = idle and has_input
        if "model" in results:
            select_key(self.ui.colouringBox, results["model"].GetAttribute(COLOURING))
        self.show_results(results, idle)

    def _attempt(self, action: Callable[[], Any]) -> None:
        """Run an action, say in the panel what went wrong, and refresh."""
        try:
            with rendering_paused():
                action()
        except InputError as error:
            self.message = error.worded(_remedies())
        except OSError as error:
            self.message = explained(error)
        except Exception as error:
            logging.exception("AirwayTreeAnalysis failed")
            self.message = _("Something went wrong ({error}). The error log has the details.").format(error=error)
        self.refresh()

    def _colour(self) -> None:
        self.logic.colour_by(self.node, chosen_key(self.ui.colouringBox))

    def _cancel(self, message: str) -> None:
        if self.watcher.job:
            self.watcher.cancel()
            self.message = message
            self.refresh()

    @property
    def _active(self) -> bool:
        return self._entered and not self.scene.IsBatchProcessing()

    def _catch_up(self) -> None:
        self.selection.follow_scene()
        self.selection.list_segments()
        self._look_at_case()

    def _case_chosen(self) -> None:
        if self.selection.airways.node:
            self.message = ""  # it was about another input
        case = self.case
        self.selection.show_inputs_of(case)
        self.show_choices(case.choices if case else Choices())
        self._look_at_case()

    def _look_at_case(self) -> None:
        """The views must show the case that the panel speaks of, and never another patient's names."""
        self._warning = ""
        if not self._active:
            return
        if (case := self.case) and case.results():
            other_group = next(iter(case.results())).partition(".")[0]
            show_case(case, self.logic.group if self.results else other_group)
            self._warning = warning_about(case) if self.results else ""
        elif node := self.selection.airways.node:
            hide_results(self.scene)
            if is_ct(node):
                show_scan(node)

    def _input_edited(self) -> None:
        if self._active:  # edits in other modules are looked for on entering this one
            self.selection.list_segments()
            if not self._warning:
                self._attempt(self._look_at_case)

    def _scene_closing(self, *_event: Any) -> None:
        self.message = ""
        self._cancel(_("Stopped, because the scene was closed."))

    def _scene_replaced(self, *_event: Any) -> None:
        if self._entered and not self.scene.IsImporting():
            self._attempt(self._catch_up)

    def _volume_shown(self, *_event: Any) -> None:
        if self._active and not self.watcher.job:
            with suppress(InputError):  # a case that cannot be read, which `refresh` reports
                self.selection.follow_loaded_ct()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_added(self, _scene: Any, _event: str, node: Any) -> None:
        """A user's own mask wins over a CT that has not been analyzed yet."""
        if self._active and is_mask(node) and self.case is None:
            chosen = self.selection.airways.node
            if chosen is None or (is_ct(chosen) and not self.watcher.job):
                self._attempt(lambda: self.selection.choose(node))

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_removed(self, _scene: Any, _event: str, node: Any) -> None:
        if self.watcher.job and node in self.watcher.job.inputs:
            self._cancel(_("Stopped, because {name} was deleted.").format(name=node.GetName()))


class JobWatcher:
    def __init__(self, ui: Any, guarded: Callable[[Callable[[], None]], Callable[[], None]]) -> None:
        self.ui = ui
        self.job: Job | None = None
        self._finished = guarded(self._finish)
        self._timer = qt.QTimer()
        self._timer.interval = POLL_MS
        self._timer.connect("timeout()", self._poll)
        self._show(False)

    def watch(self, job: Job, then: Callable[[Any], None]) -> None:
        """Call `then` with the job's result, unless it fails or is cancelled."""
        self.job, self._then = job, then
        self.ui.progressBar.maximum = 0
        self._show(True)
        self._timer.start()

    def cancel(self) -> None:
        if job := self._release():
            job.cancel()

    def _poll(self) -> None:
        if self.job and self.job.running():
            done, self.ui.progressBar.maximum, self.ui.statusLabel.text = self.job.progress()
            self.ui.progressBar.value = done
            self.ui.statusLabel.visible = True
        elif self.job:
            self._finished()

    def _finish(self) -> None:
        if job := self._release():
            self._then(job.wait())

    def _release(self) -> Job | None:
        job, self.job = self.job, None
        self._timer.stop()
        self._show(False)
        return job

    def _show(self, running: bool) -> None:
        self.ui.progressBar.visible = running
        self.ui.cancelButton.visible = running
