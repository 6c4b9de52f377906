import ast
import re
import runpy
import sys
import xml.etree.ElementTree as ET
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
import SimpleITK as sitk
import slicer

from Testing.panel.desktop import application
from Testing.scene.fixtures import mask_image

ROOT = Path(__file__).parents[2]
MODULES = ("AirwayTreeHMM", "AirwayAtlasLabeling")


@pytest.mark.parametrize("name", MODULES)
def test_the_self_test_passes(scene, name):
    application.install()
    getattr(application.load_module(name), f"{name}Test")().runTest()
    assert scene.GetFirstNodeByName("SyntheticAirways")


def test_the_modules_describe_themselves_and_offer_the_sample_once_slicer_has_started(scene, monkeypatch):
    application.install()
    slots, sources = [], []
    monkeypatch.setattr(slicer, "app", SimpleNamespace(connect=lambda _signal, slot: slots.append(slot)), raising=False)
    register = SimpleNamespace(registerCustomSampleDataSource=lambda **source: sources.append(source))
    monkeypatch.setitem(sys.modules, "SampleData", SimpleNamespace(SampleDataLogic=register))
    for name in MODULES:
        module = getattr(application.load_module(name), name)(SimpleNamespace())
        assert module.parent.title.replace(" ", "") == name and "research software" in module.parent.helpText
    slots[-1]()
    assert [source["sampleName"] for source in sources] == ["SyntheticChestCT", "SyntheticAirways"]
    source, reader = sources[1], sys.modules[MODULES[1]].AirwayAtlasLabelingFileReader(SimpleNamespace())
    assert urlopen(source["uris"]).read() and Path(source["thumbnailFileName"]).is_file()
    assert reader.canLoadFile(source["fileNames"]) and reader.load({"fileName": source["fileNames"]})
    segment = scene.GetNodeByID(reader.parent.loadedNodes[0]).GetSegmentation().GetNthSegment(0)
    assert segment.GetName() == "Airways" and segment.GetTerminology().count("~") == 6


def test_translatable_strings_are_literals():
    files = [*ROOT.glob("airwaytree/scene/**/*.py"), *ROOT.glob("airwaytree/panel/*.py"), *ROOT.glob("Airway*/*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_"]
    assert len(calls) > 50 and all(isinstance(call.args[0], ast.Constant) for call in calls)


def test_the_ui_files_suit_qt_5_too():
    files = [*ROOT.glob("Airway*/Resources/UI/*.ui"), *ROOT.glob("airwaytree/panel/*.ui")]
    values = [element.text for file in files for element in ET.parse(file).iter() if element.tag in ("enum", "set")]
    assert len(files) == 3 and all(value.count("::") == 1 for value in values)


def test_the_documented_scripts_run(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in MODULES:
        monkeypatch.syspath_prepend(ROOT / name)
        monkeypatch.delitem(sys.modules, name, raising=False)
    sitk.WriteImage(mask_image(), "airway.nii.gz")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "slicer-scripting.md").read_text(), re.DOTALL)
    Path("script.py").write_text("\n".join(blocks))
    runpy.run_path("script.py")
    assert {"airway.mrb", "branches.csv", "report.html", "model.json"} <= {path.name for path in tmp_path.iterdir()}
