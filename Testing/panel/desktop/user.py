"""Someone at a module's panel, with a mouse and a keyboard."""

import sys
import time

import slicer
from PySide6 import QtCore, QtWidgets
from PySide6.QtTest import QTest

from Testing.panel.desktop import application, widgets

LEFT = QtCore.Qt.MouseButton.LeftButton


class User:
    def __init__(self, module_name, folder=None):
        application.install()
        opened = application.open_widget(module_name, folder)
        self.widget, self.window = opened.widget, opened.window
        self.panel, self.logic = self.widget.panel, self.widget.logic

    def close(self):
        self.widget.exit()
        self.widget.cleanup()
        for selector in self.window.findChildren(widgets.qMRMLNodeComboBox):
            selector.setMRMLScene(None)
        self.window.close()

    def find(self, name):
        return self.window.findChild(QtWidgets.QWidget, name)

    def reach(self, name):
        """The widget, which must be there to be used: shown and enabled."""
        widget = self.turn_to(name)
        assert widget.isVisible() and widget.isEnabled(), f"{name} cannot be used"
        return widget

    def turn_to(self, name):
        """Open the tab that a widget is on."""
        QtWidgets.QApplication.processEvents()
        widget, tabs = self.find(name), self.find("tabs")
        for index in range(tabs.count()):
            if tabs.widget(index).isAncestorOf(widget):
                tabs.setCurrentIndex(index)
        QtWidgets.QApplication.processEvents()
        return widget

    def click(self, name, file=None):
        """`file` answers the dialog that the click opens."""
        answers = sys.modules["qt"].QFileDialog.answers
        answers[:] = [] if file is None else [file]
        button = self.reach(name)
        QTest.mouseClick(button, LEFT, pos=QtCore.QPoint(8, button.height() // 2))
        assert not answers, f"{name} opened no dialog"

    def choose(self, name, text, exactly=False):
        """Open a combo box or a node selector, and pick the first entry that starts with the text."""
        widget = self.reach(name)
        box = widget if isinstance(widget, QtWidgets.QComboBox) else widget.findChild(QtWidgets.QComboBox)
        match = QtCore.Qt.MatchFlag.MatchFixedString if exactly else QtCore.Qt.MatchFlag.MatchStartsWith
        index = box.findText(text, match | QtCore.Qt.MatchFlag.MatchCaseSensitive)
        assert index >= 0, f"{name} has no {text}"
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(index, 0))
        QTest.keyClick(box.view(), QtCore.Qt.Key.Key_Return)

    def type(self, name, text):
        widget = self.reach(name)
        field = widget.findChild(QtWidgets.QLineEdit)
        field.selectAll()
        QTest.keyClicks(field, text)

    def rows(self):
        table = self.find("branchTable")
        return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]

    def click_row(self, name):
        table = self.reach("branchTable")
        item = table.item([row[0].rstrip("?") for row in self.rows()].index(name), 0)
        table.scrollToItem(item)
        QTest.mouseClick(table.viewport(), LEFT, pos=table.visualItemRect(item).center())

    def read(self, name):
        widget = self.turn_to(name)
        text = widget.currentText() if isinstance(widget, QtWidgets.QComboBox) else widget.text()
        return text if widget.isVisible() else ""

    def offered(self, selector):
        box = self.reach(selector).findChild(QtWidgets.QComboBox)
        return [box.itemText(index) for index in range(1, box.count())]

    def press_down(self):
        QTest.keyClick(self.reach("branchTable"), QtCore.Qt.Key.Key_Down)

    def press_place(self):
        """The Place button of Slicer's toolbar."""
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLInteractionNode").SwitchToSinglePlaceMode()

    def click_in_a_view(self, point):
        """What Slicer's views do with a click while a point is being placed."""
        scene = slicer.mrmlScene
        interaction = scene.GetFirstNodeByClass("vtkMRMLInteractionNode")
        assert interaction.GetCurrentInteractionMode() == interaction.Place
        placing = scene.GetNodeByID(scene.GetFirstNodeByClass("vtkMRMLSelectionNode").GetActivePlaceNodeID())
        placing.AddControlPointWorld(list(point))
        interaction.SwitchToViewTransformMode()
        QtWidgets.QApplication.processEvents()

    def backgrounds(self):
        scene = slicer.mrmlScene
        layers = (scene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode") for name in ("Red", "Green", "Yellow"))
        return {scene.GetNodeByID(one.GetBackgroundVolumeID()) for one in layers}

    def show_in_red_view(self, volume):
        QtWidgets.QApplication.processEvents()
        slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode").SetBackgroundVolumeID(volume.GetID())

    def wait(self):
        """Until the progress bar has gone."""
        deadline = time.monotonic() + 300
        while self.find("progressBar").isVisible():
            assert time.monotonic() < deadline
            QtWidgets.QApplication.processEvents()
            time.sleep(0.02)

    def apply(self):
        self.click("applyButton")
        self.wait()
