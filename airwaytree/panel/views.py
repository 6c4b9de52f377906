"""Looks after the application's views for as long as it runs, whichever module is open."""

from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import qt
import slicer

from airwaytree.errors import InputError
from airwaytree.scene.case import SceneCase, nodes_of
from airwaytree.scene.display import nodes, scans, views
from airwaytree.scene.display.labels import Overlay, leave_labels_to_overlay
from airwaytree.scene.logic.study import corrections_file


class ViewKeeper(slicer.util.VTKObservationMixin):
    """Gives each view its overlay of names, and keeps the shown case off other patients' scans."""

    def __init__(self) -> None:
        super().__init__()
        self.scene = slicer.mrmlScene
        self.overlays: dict[str, Overlay] = {}  # by the ID of the view's node
        self._layout: Any = slicer.app.layoutManager() if hasattr(slicer, "app") else None
        self._soon = qt.QTimer()  # a node is still empty when the scene tells of it
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self.update)
        for event in (self.scene.NodeAddedEvent, self.scene.EndImportEvent):
            self.addObserver(self.scene, event, self._update_soon)
        self.addObserver(self.scene, self.scene.StartCloseEvent, self._closing, priority=100.0)
        if self._layout:
            self._layout.connect("layoutChanged(int)", self._update_soon)
        views.add_plot_layout(self.scene)  # a saved scene may ask for it
        self.update()

    def update(self) -> None:
        for layers in nodes_of(self.scene, "vtkMRMLSliceCompositeNode"):
            if not self.hasObserver(layers, "ModifiedEvent", self._layers_changed):
                self.addObserver(layers, "ModifiedEvent", self._layers_changed)
        if self._layout:
            self._add_overlays()
        for case in [] if self.scene.IsBatchProcessing() else SceneCase.all(self.scene):
            with suppress(InputError):  # a case that cannot be read, which the panel reports
                if not case.node.GetParameter("study_folder"):
                    corrections_file(case)  # found now, before another file is opened or the scene is saved elsewhere
                if case.shown_group and case.node.GetParameter("aim_views"):
                    views.show_case(case, case.shown_group)
            if self._layout:
                leave_labels_to_overlay(case)
            for node in case.results().values():
                if node.IsA("vtkMRMLMarkupsNode") and node.GetLocked():  # 0.2.0 only locked them
                    nodes.protect(node)
        self._layers_changed()

    def _update_soon(self, *_event: Any) -> None:
        self._soon.start()

    def _closing(self, *_event: Any) -> None:
        """Slicer logs errors on closing a scene that has a segmentation in a folder, so ours go first."""
        for case in SceneCase.all(self.scene) if self._layout else ():
            case.remove_results("names.segmentation")
            case.remove_results("names.lung_segments")

    def _add_overlays(self) -> None:
        in_3d = [self._layout.threeDWidget(number).threeDView() for number in range(self._layout.threeDViewCount)]
        in_2d = [self._layout.sliceWidget(name) for name in self._layout.sliceViewNames()]
        of_3d = [(view, view.mrmlViewNode()) for view in in_3d]
        for view, node in of_3d + [(widget.sliceView(), widget.mrmlSliceNode()) for widget in in_2d]:
            renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
            if node and getattr(self.overlays.get(node.GetID()), "renderer", None) is not renderer:
                self.overlays[node.GetID()] = Overlay(renderer, node)

    def _layers_changed(self, *_event: Any) -> None:
        if not self.scene.IsBatchProcessing() and (case := SceneCase.shown(self.scene)):
            with suppress(InputError):
                scans.keep_off_other_scans(case)


def rendering_paused() -> Any:
    """A context in which the views are not rendered again for each node that changes."""
    return slicer.util.RenderBlocker() if hasattr(slicer, "app") else nullcontext()


view_keeper = cache(ViewKeeper)  # one serves both modules
