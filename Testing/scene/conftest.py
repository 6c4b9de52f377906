"""A fresh slicer-core scene for each test, which fails the test on any VTK error or unhandled exception."""

import logging
import sys

import pytest
import vtk

from airwaytree.scene import headless


@pytest.fixture
def problems():
    return []


@pytest.fixture
def scene(problems, monkeypatch, caplog):
    scene = headless.start().scene

    @vtk.calldata_type(vtk.VTK_STRING)
    def record(_window, _event, message):
        problems.append(message)

    window = vtk.vtkOutputWindow.GetInstance()
    tags = [window.AddObserver(event, record) for event in ("ErrorEvent", "WarningEvent")]
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: problems.append(error))  # observers and slots
    yield scene
    scene.Clear()
    for tag in tags:
        window.RemoveObserver(tag)
    problems += [entry.exc_text for entry in caplog.get_records("call") if entry.levelno >= logging.ERROR]
    assert not problems, problems
