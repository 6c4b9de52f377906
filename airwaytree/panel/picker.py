"""Takes one click in a view."""

from collections.abc import Callable
from typing import Any

import slicer

from airwaytree.scene import views
from airwaytree.scene.markups import POINT_LIST, last_point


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
