"""Stand-ins for the two Slicer widgets in our .ui files, with only members that the real ones have."""

from PySide6 import QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal


def stored(kind, name, default):
    return Property(
        kind, lambda self: vars(self).get(f"_{name}", default), lambda self, v: setattr(self, f"_{name}", v)
    )


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    """A click on the title opens or closes it, so a test cannot click what a user could not see."""

    def __init__(self, parent=None):
        super().__init__(parent, checkable=True)
        self.toggled.connect(self._fold)

    def _fold(self):
        self.setMaximumHeight(16_777_215 if self.isChecked() else self.fontMetrics().height() + 4)

    text = Property(str, QtWidgets.QGroupBox.title, QtWidgets.QGroupBox.setTitle)
    collapsed = Property(bool, lambda self: not self.isChecked(), lambda self, closed: self.setChecked(not closed))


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
        self._nodes, self._tags = [], []
        self._box = QtWidgets.QComboBox(minimumContentsLength=12)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))
        QtWidgets.QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ()
        self._tags = [scene.AddObserver(event, lambda *_: self._refresh(), 10) for event in events]
        self._refresh()

    def _refresh(self):
        listed = (
            [node for node in self._scene.GetNodes() if node.GetClassName() in self.nodeTypes] if self._scene else []
        )
        nodes = [None] * self.noneEnabled + [node for node in listed if not node.GetHideFromEditors()]
        if self._node is not None and self._node not in nodes:  # as in a QComboBox, a neighbour takes its place
            self._node, successor = "removed", nodes[min(self._nodes.index(self._node), len(nodes) - 1)]
        else:
            successor = self._node
        self._nodes = nodes
        self._box.clear()
        self._box.addItems([node.GetName() if node else "None" for node in nodes])
        self.setCurrentNode(successor)

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        node = node if node in self._nodes else next(iter(self._nodes), None)
        self._box.setCurrentIndex(self._nodes.index(node) if self._nodes else -1)
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)


class Loader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        stand_in = {c.__name__: c for c in (ctkCollapsibleButton, qMRMLNodeComboBox)}.get(class_name)
        if stand_in is None:
            return super().createWidget(class_name, parent, name)
        widget = stand_in(parent)
        widget.setObjectName(name)
        return widget
