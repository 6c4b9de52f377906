"""What the two panels share: the inputs, Apply, progress, messages, and keeping up with the scene."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
import vtk

from airwaytree.errors import InputError
from airwaytree.panel.progress import JobWatcher
from airwaytree.panel.widgets import MaskChooser, chosen_key, select_key, set_text
from airwaytree.scene.case import SceneCase
from airwaytree.scene.choices import Choices
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import SEGMENTATION, Inputs
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic import Choose, Nodes, TreeLogic
from airwaytree.scene.tubes import COLOURING

SHARED_UI = Path(__file__).with_name("AirwayTreeInput.ui")
_INPUT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)


class Panel(slicer.util.VTKObservationMixin):
    """The scene holds all state. After every action, `refresh` makes the widgets agree with it."""

    def __init__(self, ui_path: str, logic: TreeLogic) -> None:
        super().__init__()
        self.logic, self.scene = logic, slicer.mrmlScene
        self.widgets = [slicer.util.loadUI(str(SHARED_UI)), slicer.util.loadUI(ui_path)]
        self.shared, self.ui = map(slicer.util.childWidgetVariables, self.widgets)
        self.airways = MaskChooser(self.shared.inputSelector, self.shared.segmentBox)
        self.lungs = MaskChooser(self.shared.lungSelector, self.shared.lungSegmentBox)
        self.watcher = JobWatcher(self.shared, self.guarded)
        self.message = ""
        self._entered = self._stale = False
        self._last_in_front: Any = None
        self._without_input: Any = None  # the node of a case that no selector can show, such as a grown tree
        self.selectors = [self.shared.inputSelector, self.shared.rootSelector, self.shared.lungSelector]
        self.set_up()
        for selector in self.selectors:
            selector.setMRMLScene(self.scene)

        self.shared.inputSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._input_changed)
        self.shared.segmentBox.connect("activated(int)", self.guarded(self._adopt_case))
        self.shared.lungSelector.connect("currentNodeChanged(vtkMRMLNode*)", lambda: self.lungs.show(None))
        self.ui.colouringBox.connect("activated(int)", self.guarded(self._colour))
        self.on_click(self.shared.applyButton, self.apply)
        self.on_click(self.shared.cancelButton, lambda: self._cancel(_("Cancelled. Nothing was changed.")))
        self.addObserver(self.scene, self.scene.StartCloseEvent, self._scene_closing)
        self.addObserver(self.scene, self.scene.NodeAboutToBeRemovedEvent, self._node_leaving)
        for event in (self.scene.EndImportEvent, self.scene.EndCloseEvent, self.scene.NodeAddedEvent):
            self.addObserver(self.scene, event, self._scene_changed, priority=-1.0)  # after the selectors have heard
        self._input_changed()

    # What each module's panel provides.

    def set_up(self) -> None:
        raise NotImplementedError

    def choosing(self) -> Choose:
        """The module's options as they stand in the widgets."""
        raise NotImplementedError

    def show_choices(self, choices: Choices) -> None:
        raise NotImplementedError

    def show_results(self, results: Nodes, idle: bool) -> None:
        raise NotImplementedError

    # The module's life.

    def enter(self) -> None:
        self._entered = True
        self._follow_scene()
        self.airways.show(self.airways.segment)  # segments may have been added or renamed elsewhere
        self.lungs.show(self.lungs.segment)
        self._check_input()

    def exit(self) -> None:
        self._entered = False

    def cleanup(self) -> None:
        self.watcher.cancel()
        self.removeObservers()
        self.shared.inputSelector.blockSignals(True)

    # Actions.

    @property
    def case(self) -> SceneCase | None:
        if self._without_input is not None and self._without_input.GetScene():
            return SceneCase(self._without_input)
        return SceneCase.find(self.airways.node, self.airways.segment)

    @property
    def node(self) -> Any:
        """The node by which the logic finds this very case."""
        return self.case.node if self.case else None

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        button.connect("clicked()", self.guarded(action))

    def guarded(self, action: Callable[[], Any]) -> Callable[[], None]:
        """A slot that runs an action, says in the panel what went wrong, and refreshes."""

        def slot() -> None:
            self.message = ""
            try:
                action()
            except (InputError, OSError) as error:
                self.message = re.sub(r"with --labels", _("under Segment"), str(error))
            except Exception as error:
                logging.exception("AirwayTreeAnalysis failed")
                self.message = _("Something went wrong: {error} The error log has the details.").format(error=error)
            self.refresh()

        return slot

    def apply(self) -> None:
        airways, lungs = self.airways, self.lungs
        root = self.shared.rootSelector.currentNode()
        inputs = Inputs(airways.node or self.node, airways.segment, root, lungs.node, lungs.segment)
        outcome = self.logic.apply(inputs, self.choosing(), background=True)
        if isinstance(outcome, Job):
            self.watcher.watch(outcome, self._applied)
        else:
            self._applied(outcome)

    def refresh(self) -> None:
        case, idle = self.case, self.watcher.job is None
        results = case.results(self.logic.group) if case else {}
        stale = _("The airways have changed since these results were made. Press Apply.") * (
            self._stale and bool(results)
        )
        set_text(self.shared.statusLabel, self.message or stale * idle)
        set_text(
            self.shared.summaryLabel, case.node.GetParameter(f"summary.{self.logic.group}") if case and results else ""
        )
        self.shared.applyButton.enabled = idle and (self.airways.node is not None or case is not None)
        if "model" in results:
            select_key(self.ui.colouringBox, results["model"].GetAttribute(COLOURING))
        self.show_results(results, idle)

    def show_case(self, case: SceneCase) -> None:
        shown_as = case.inputs.airways or case.results("names").get("segmentation")
        self.shared.inputSelector.setCurrentNode(shown_as)
        self._last_in_front, self._without_input = case.node, None if shown_as else case.node
        self.airways.show(case.choices.segment)
        self._adopt_case()

    def _applied(self, _nodes: Nodes) -> None:
        self._last_in_front = self.node
        self._check_input()

    def _colour(self) -> None:
        self.logic.colour_by(self.node, chosen_key(self.ui.colouringBox))

    def _cancel(self, message: str) -> None:
        if self.watcher.job:
            self.watcher.cancel()
            self.message = message
            self.refresh()

    # Keeping up with the scene.

    def _input_changed(self) -> None:
        self._without_input = None
        self.removeObservers(self._input_edited)
        for event in _INPUT_EVENTS if self.airways.node else ():
            self.addObserver(self.airways.node, event, self._input_edited)
        self.airways.show(None)
        self._adopt_case()

    def _adopt_case(self) -> None:
        """Show how the chosen case was made. For a new case only the root and lungs, which are a patient's, are reset."""
        case = self.case
        inputs = case.inputs if case else Inputs(None)
        if case and inputs.airways is self.airways.node:
            self.airways.show(self.airways.segment or inputs.segment)
        self.shared.rootSelector.setCurrentNode(inputs.root)
        self.shared.lungSelector.setCurrentNode(inputs.lungs)
        self.lungs.show(inputs.lung_segment)
        self.show_choices(case.choices if case else Choices())
        self._check_input()

    def _check_input(self) -> None:
        self._stale = self._entered and self.case is not None and self.logic.is_stale(self.node)
        self.refresh()

    def _input_edited(self, *_event: Any) -> None:
        if self._entered and not self._stale:  # comparing voxels at each stroke of a brush would slow it down
            self._stale = True
            self.refresh()

    def _scene_closing(self, *_event: Any) -> None:
        self._cancel(_("Stopped, because the scene was closed."))

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_leaving(self, _scene: Any, _event: str, node: Any) -> None:
        if self.watcher.job and node in self.watcher.job.inputs:
            self._cancel(_("Stopped, because {name} was deleted.").format(name=node.GetName()))

    def _scene_changed(self, _scene: Any, event: str) -> None:
        wanted = event != "NodeAddedEvent" or self.airways.node is None
        if wanted and self._entered and not (self.scene.IsImporting() or self.scene.IsClosing()):
            self._follow_scene()

    def _follow_scene(self) -> None:
        """Go to the case that was last shown by either module, or else to the newest segmentation."""
        cases = [case for case in SceneCase.all(self.scene) if case.node.GetParameter("in_front") and case.results()]
        if cases and cases[-1].node is not self._last_in_front:
            self.show_case(cases[-1])
        elif self.airways.node is None and self.case is None:
            masks = [
                *self.scene.GetNodesByClass("vtkMRMLLabelMapVolumeNode"),
                *self.scene.GetNodesByClass(SEGMENTATION),
            ]
            self.shared.inputSelector.setCurrentNode(masks[-1] if masks else None)
