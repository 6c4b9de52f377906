"""The input widgets, and the case that they stand for."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from airwaytree.panel.widgets import MaskChooser
from airwaytree.scene.case import SceneCase, nodes_of
from airwaytree.scene.display.nodes import POINT_LIST
from airwaytree.scene.display.scans import belongs_on
from airwaytree.scene.display.views import give_lung_window
from airwaytree.scene.inputs import SEGMENTATION, Inputs, is_ct, segment_names

_INPUT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)


def is_mask(node: Any) -> bool:
    return bool((node.IsA(SEGMENTATION) or node.IsA("vtkMRMLLabelMapVolumeNode")) and not node.GetHideFromEditors())


class Selection(slicer.util.VTKObservationMixin):
    """Calls `chosen` when it stands for another case, and `edited` when the input node changes."""

    def __init__(self, ui: Any, chosen: Callable[[], None], edited: Callable[[], None]) -> None:
        super().__init__()
        self.ui, self._chosen, self._edited = ui, chosen, edited
        self.airways = MaskChooser(ui.inputSelector, ui.segmentBox)
        self.lungs = MaskChooser(ui.lungSelector, ui.lungSegmentBox)
        self.point_selectors = [ui.rootSelector]
        self._input_observer = slicer.util.VTKObservationMixin()
        self._last_shown: Any = None
        self._last_ct: str | None = None
        self._without_input: Any = None  # the node of a case that no selector can show, such as a grown tree
        for selector in (ui.inputSelector, ui.rootSelector, ui.lungSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.NodeAboutToBeRemovedEvent, self._forget, priority=1.0)
        self.airways.show(None)
        self.lungs.show(None)
        ui.inputSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._node_chosen)
        ui.segmentBox.connect("activated(int)", chosen)
        ui.lungSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._lungs_chosen)

    @property
    def case(self) -> SceneCase | None:
        if self._without_input is not None and self._without_input.GetScene():
            return SceneCase(self._without_input)
        return SceneCase.find(self.airways.node, self.airways.segment)

    @property
    def inputs(self) -> Inputs:
        airways = self.airways.node or self._without_input
        root = self.ui.rootSelector.currentNode()
        return Inputs(airways, self.airways.segment, root, self.lungs.node, self.lungs.segment)

    def show_inputs_of(self, case: SceneCase | None) -> None:
        """A new case starts without a root or lungs, because those are one patient's."""
        inputs = case.inputs if case else Inputs(None)
        if case and inputs.airways is self.airways.node:
            self.airways.show(self.airways.segment or inputs.segment)
        self.ui.rootSelector.setCurrentNode(inputs.root)
        self.ui.lungSelector.setCurrentNode(inputs.lungs)
        self.lungs.show(inputs.lung_segment)

    def go_to(self, case: SceneCase) -> None:
        self._last_shown = case.node
        self._set_node(case.inputs.airways or case.results("names").get("segmentation"), case.choices.segment)
        self._without_input = None if self.airways.node else case.node
        self._chosen()

    def follow_scene(self) -> None:
        """Go to the case that either module or a script showed last, or else to the newest input."""
        shown = [case for case in SceneCase.all(slicer.mrmlScene) if case.shown_group and case.results()]
        if shown and shown[-1].node is not self._last_shown:
            self.go_to(shown[-1])
        elif self.case is None and (self.airways.node is None or is_ct(self.airways.node)):
            self.suggest_input()
        self.follow_loaded_ct()

    def suggest_input(self) -> None:
        """The newest mask that is waiting to be analyzed, or else the CT that is chosen, or else the newest input."""
        volumes, segmentations = (nodes_of(slicer.mrmlScene, kind) for kind in ("vtkMRMLVolumeNode", SEGMENTATION))
        masks = [*filter(is_mask, volumes + [node for node in segmentations if segment_names(node)])]
        waiting = [mask for mask in masks if SceneCase.find(mask) is None]
        offered = [None, *masks, *filter(is_ct, volumes), *filter(None, [self.airways.node]), *waiting]
        self.choose(offered[-1])

    def follow_loaded_ct(self) -> None:
        """Go to a CT that Slicer has just loaded and shown, or to its case.

        A mask that has not been analyzed yet may well be this CT's, and so it stays.
        """
        scene = slicer.mrmlScene
        before, self._last_ct = self._last_ct, scene.GetFirstNodeByClass("vtkMRMLSelectionNode").GetActiveVolumeID()
        ct, chosen, case = scene.GetNodeByID(self._last_ct or ""), self.airways.node, self.case
        if self._last_ct == before or ct is None or not is_ct(ct):
            return
        if case and belongs_on(case, ct):
            give_lung_window(ct)
        elif case or chosen is None or is_ct(chosen):
            own = [one for one in SceneCase.all(slicer.mrmlScene) if one.results() and belongs_on(one, ct)]
            self.go_to(own[-1]) if own else self.choose(ct)

    def choose(self, node: Any) -> None:
        self.ui.inputSelector.setCurrentNode(node)

    def hide_results_from_selectors(self) -> None:
        """Our own point lists are no root and no target."""
        results = [node for case in SceneCase.all(slicer.mrmlScene) for node in case.results().values()]
        hidden = [node.GetID() for node in results if node.IsA(POINT_LIST)]
        for selector in self.point_selectors:
            if list(selector.sortFilterProxyModel().hiddenNodeIDs) != hidden:
                selector.sortFilterProxyModel().hiddenNodeIDs = hidden

    def list_segments(self) -> None:
        for chooser in (self.airways, self.lungs):
            chooser.show(chooser.segment)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _forget(self, _scene: Any, _event: str, node: Any) -> None:
        """Left to itself, a selector whose node is deleted takes a neighbour: a target would become the root."""
        for selector in (*self.point_selectors, self.ui.lungSelector):
            if selector.currentNode() is node:
                selector.setCurrentNode(None)

    def close(self) -> None:
        self.removeObservers()
        self._input_observer.removeObservers()
        self.ui.inputSelector.blockSignals(True)

    def _set_node(self, node: Any, segment: str | None) -> None:
        self.ui.inputSelector.blockSignals(True)
        self.ui.inputSelector.setCurrentNode(node)
        self.ui.inputSelector.blockSignals(False)
        self._watch_node(segment)

    def _node_chosen(self) -> None:
        if self.airways.has_new_node:
            self._without_input = None
            self._watch_node(None)
            self._chosen()

    def _lungs_chosen(self) -> None:
        if self.lungs.has_new_node:
            self.lungs.show(None)

    def _watch_node(self, segment: str | None) -> None:
        self._input_observer.removeObservers()
        for event in _INPUT_EVENTS if self.airways.node else ():
            self._input_observer.addObserver(self.airways.node, event, self._node_edited)
        self.airways.show(segment)

    def _node_edited(self, *_event: Any) -> None:
        self._edited()
