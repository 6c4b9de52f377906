"""The little of the desktop application that the modules use, around a real slicer-core scene."""

import importlib.util
import os
import sys
import unittest
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from Testing.panel.desktop import pythonqt, widgets

ROOT = Path(__file__).parents[3]


class FileDialog:
    """Answers with what a test has put in `answers`. An empty string is Cancel."""

    def __init__(self):
        self.answers = []

    def getOpenFileName(self, parent, caption, start, name_filter):
        return str(self.answers.pop(0))

    def getSaveFileName(self, parent, caption, start, name_filter):
        assert Path(start).is_absolute()
        return str(self.answers.pop(0))

    def getExistingDirectory(self, parent, caption):
        return str(self.answers.pop(0))


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def resourcePath(self, name):
        return str(Path(sys.modules[self.moduleName].__file__).parent / "Resources" / name)

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        pass


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


def install():
    """Make `qt` and `slicer.ScriptedLoadableModule` importable. `qt` has only the classes that the panels use."""
    if "qt" not in sys.modules:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        QtCore.qInstallMessageHandler(lambda _kind, _place, text: "This plugin does not" in text or print(text))
        classes = (QtCore.QTimer, QtGui.QFont, QtWidgets.QTableWidgetItem)
        _module(
            "qt",
            application=QtWidgets.QApplication([]),
            QFile=QtCore.QFile,
            QHeaderView=QtWidgets.QHeaderView.ResizeMode,
            Qt=SimpleNamespace(TextWordWrap=int(QtCore.Qt.TextFlag.TextWordWrap)),
            QFileDialog=FileDialog(),
            QUiLoader=pythonqt.constructor(widgets.Loader),
            **{qt_class.__name__: pythonqt.constructor(qt_class) for qt_class in classes},
        )
        bases = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
        slicer.ScriptedLoadableModule = _module("slicer.ScriptedLoadableModule", **{c.__name__: c for c in bases})
        sys.modules.pop("airwaytree.panel.module", None)  # another test may have imported it without them
    return sys.modules["qt"]


def load_module(name, folder=None):
    """Import a module file by its path, as Slicer does."""
    spec = importlib.util.spec_from_file_location(name, (folder or ROOT / name) / f"{name}.py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


class ModuleWindow(QtWidgets.QWidget):
    isEntered = widgets.stored(bool, "isEntered", False)


def open_widget(name, folder=None):
    """A module's widget, set up and entered, in a window as wide as Slicer's module panel."""
    window = ModuleWindow()
    QtWidgets.QVBoxLayout(window)
    window.setFixedSize(480, 640)
    widget = getattr(load_module(name, folder), f"{name}Widget")(pythonqt.Proxy(window))
    widget.setup()
    window.show()
    window.isEntered = True
    widget.enter()
    return SimpleNamespace(widget=widget, window=window)
