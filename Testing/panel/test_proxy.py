"""The harness must fail where the desktop would, or the panels' tests prove nothing."""

import sys

import pytest
from PySide6 import QtWidgets

from Testing.panel.desktop import application
from Testing.panel.desktop.pythonqt import Proxy


def test_the_proxy_keeps_pythonqts_rules(monkeypatch):
    application.install()
    spin, heard, errors = Proxy(QtWidgets.QSpinBox()), [], []
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: errors.append(kind))
    with pytest.raises(TypeError):
        spin.value()
    with pytest.raises(AttributeError):
        spin.typo = 1
    with pytest.raises(ValueError, match="no signal"):
        spin.connect("valueChanged(double)", print)
    spin.connect("valueChanged(int)", lambda value="default": heard.append(value))
    spin.connect("valueChanged(int)", lambda: 1 / 0)
    spin.value = 3
    assert heard == [3] and errors == [ZeroDivisionError]


def test_vtk_errors_and_failed_observers_are_caught(scene, problems):
    scene.AddNewNodeByClass("NoSuchNode")
    node = scene.AddNewNodeByClass("vtkMRMLTextNode")
    tag = node.AddObserver("ModifiedEvent", lambda *_: 1 / 0)
    node.Modified()
    node.RemoveObserver(tag)
    assert "NoSuchNode" in problems.pop(0) and isinstance(problems.pop(0), ZeroDivisionError)
