"""Run by test_archive.py in a process of its own: uses the unpacked extension as a fresh Slicer would.

Its arguments are the folder of scripted modules, and the stand-ins for Qt or "no-qt".
"""

import sys
from pathlib import Path

modules, stand_ins = Path(sys.argv[1]), sys.argv[2]
sys.path[0] = str(modules)
if stand_ins != "no-qt":
    sys.path.append(stand_ins)
    from Testing.panel.desktop import application

    application.install()

import slicer  # noqa: E402

import AirwayAtlasLabeling  # noqa: E402
import airwaytree  # noqa: E402
import AirwayTreeHMM  # noqa: E402
from airwaytree.scene import files, headless  # noqa: E402

assert Path(airwaytree.__file__).parent == modules / "airwaytree"
headless.start()
if stand_ins == "no-qt":
    node = files.load_sample()
    assert AirwayTreeHMM.AirwayTreeHMMLogic().process(node)["branches"].GetNumberOfRows() > 200
    for method in ("default", "paper"):
        assert AirwayAtlasLabeling.AirwayAtlasLabelingLogic().process(node, method=method)["table"].GetNumberOfRows()
    assert not {"qt", "PySide6"} & set(sys.modules)
else:
    from Testing.panel.desktop.user import User

    files.load_sample()
    for name in ("AirwayTreeHMM", "AirwayAtlasLabeling"):
        user = User(name, modules)
        user.apply()
        assert user.panel.results, user.read("statusLabel")
        user.close()
slicer.mrmlScene.Clear()
