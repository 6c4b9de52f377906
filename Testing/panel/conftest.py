import os
from pathlib import Path

import pytest
import slicer

from airwaytree.panel import packages
from Testing.panel.desktop.user import User
from Testing.scene.conftest import problems, scene  # noqa: F401
from Testing.scene.fixtures import add_segmentation


@pytest.fixture
def child_packages(monkeypatch):
    """Child processes have only Slicer's own packages, and those that the panel has offered."""
    ensure = packages.ensure

    def offer(*modules):
        monkeypatch.setenv("OFFERED_PACKAGES", " ".join([os.environ.get("OFFERED_PACKAGES", ""), *modules]))
        ensure(*modules)

    monkeypatch.setattr(packages, "ensure", offer)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "desktop" / "bundled_only"))


@pytest.fixture
def slice_views(scene):  # noqa: F811
    """The nodes of the application's three slice views."""
    nodes = []
    for name, orientation in {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}.items():
        view, layers = scene.CreateNodeByClass("vtkMRMLSliceNode"), slicer.vtkMRMLSliceCompositeNode()
        view.UnRegister(None)
        for node in (view, layers):
            node.SetLayoutName(name)
            nodes.append(scene.AddNode(node))
        view.SetOrientation(orientation)
        view.SetMappedInLayout(True)
    yield
    for node in nodes:
        scene.RemoveNode(node)


@pytest.fixture
def user_at(scene, child_packages):  # noqa: F811
    """Opens a module's panel, leaving the one that was open."""
    users = {}

    def go_to(module_name):
        for user in users.values():
            user.widget.exit()
        if module_name in users:
            users[module_name].widget.enter()
        else:
            users[module_name] = User(module_name)
        return users[module_name]

    yield go_to
    for user in users.values():
        user.close()


@pytest.fixture
def user(user_at):
    """At the labelling panel, with a named tree. Extracting it in this process is quicker than Apply's child."""
    user, node = user_at("AirwayAtlasLabeling"), add_segmentation()
    user.logic.process(node)
    user.apply()
    return user
