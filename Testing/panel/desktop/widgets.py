"""A stand-in for the one Slicer widget in our .ui files, with only members that the real one has."""

import vtk
from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal


def stored(kind, name, default):
    return Property(
        kind, lambda self: vars(self).get(f"_{name}", default), lambda self, v: setattr(self, f"_{name}", v)
    )


class Filter(QtCore.QObject):
    def __init__(self, changed):
        super().__init__()
        self.hidden, self._changed = [], changed

    def _hide(self, ids):
        self.hidden = list(ids)
        self._changed()

    hiddenNodeIDs = Property("QStringList", lambda self: self.hidden, _hide)


class qMRMLNodeComboBox(QtWidgets.QWidget):  # not a QComboBox: the real one has no currentText either
    CPP_SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneEnabled = stored(bool, "noneEnabled", False)
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = self._node = None
        self._nodes, self._tags, self._filter = [], [], Filter(self._list)
        self._box = QtWidgets.QComboBox(minimumContentsLength=12)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))
        QtWidgets.QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def node_leaving(_scene, _event, node):
            if not scene.IsClosing():
                self._list(leaving=node)

        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        self._scene, self._tags = scene, []
        if scene:
            self._tags = [
                scene.AddObserver(scene.NodeAddedEvent, lambda *_: scene.IsImporting() or self._list(), 10),
                scene.AddObserver(scene.NodeAboutToBeRemovedEvent, node_leaving, -10),
                scene.AddObserver(scene.EndImportEvent, self._rebuild),
                scene.AddObserver(scene.EndCloseEvent, self._rebuild),
            ]
        self._rebuild()

    def _rebuild(self, *_):
        """The real one empties its list and fills it again, which loses the selection."""
        self._node, had_node = None, self._node is not None
        self._nodes = [None] * self.noneEnabled
        if had_node:
            self.currentNodeChanged.emit(None)
        self._list()

    def _list(self, leaving=None):
        listed = [node for node in self._scene.GetNodes() if node is not leaving] if self._scene else []
        listed = [node for node in listed if node.GetID() not in self._filter.hidden]
        nodes = [None] * self.noneEnabled
        nodes += [node for node in listed if node.GetClassName() in self.nodeTypes and not node.GetHideFromEditors()]
        node, row = self._node, self._nodes.index(self._node)
        if node not in nodes:  # as in a QComboBox, a neighbour takes its place
            self._node = nodes[min(row, len(nodes) - 1)]
        self._nodes = nodes
        self._box.clear()
        self._box.addItems([one.GetName() if one else "None" for one in nodes])
        self._box.setCurrentIndex(nodes.index(self._node))
        if self._node is not node or self._box.currentIndex() != row:  # a node that only changes rows signals too
            self.currentNodeChanged.emit(self._node)

    def sortFilterProxyModel(self):
        return self._filter

    def currentNode(self):
        return self._node if self._node is not None and self._node.GetScene() else None

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        self._box.setCurrentIndex(self._nodes.index(node))
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)


class Loader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        if class_name != "qMRMLNodeComboBox":
            return super().createWidget(class_name, parent, name)
        widget = qMRMLNodeComboBox(parent)
        widget.setObjectName(name)
        return widget
