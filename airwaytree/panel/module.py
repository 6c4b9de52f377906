"""What the two module files share. Importing it needs no Qt, so that their logic classes work on `slicer-core`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer

from airwaytree.scene.files import load_sample, load_sample_ct
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.i18n import translate

try:
    from slicer.ScriptedLoadableModule import (
        ScriptedLoadableModule,
        ScriptedLoadableModuleTest,
        ScriptedLoadableModuleWidget,
    )
except ImportError:  # only the application has them
    ScriptedLoadableModule = ScriptedLoadableModuleTest = ScriptedLoadableModuleWidget = object

SHORT_WINDOW = 900  # pixels; under this the Data Probe leaves the list a few rows, so it is folded while we are open

SAMPLES = {"SyntheticChestCT": load_sample_ct, "SyntheticAirways": load_sample}
_SAMPLE_SUFFIX = ".airwaysample"


class Module(ScriptedLoadableModule):
    def describe(self, title: str, help_text: str) -> None:
        self.parent.title = title
        self.parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        self.parent.contributors = ["The AirwayTreeAnalysis contributors"]
        self.parent.helpText = help_text + " " + _("This is research software, and not for clinical decisions.")
        self.parent.acknowledgementText = _("The extension's README credits the papers and data that it builds on.")
        slicer.app.connect("startupCompleted()", _keep_views)


def _keep_views() -> None:
    from airwaytree.panel.views import view_keeper  # needs Qt

    view_keeper()


class ModuleWidget(ScriptedLoadableModuleWidget):
    def show_panel(self, panel_class: Callable[[str, Any], Any], logic: Any) -> None:
        self.logic, self._folded = logic, list[Any]()
        self.panel = panel_class(self.resourcePath(f"UI/{self.moduleName}.ui"), logic)
        self.layout.addWidget(self.panel.widget, 1)
        self.panel.widget.show()
        if self.parent.isEntered:  # "Reload" makes a new widget in a module that is already open
            self.enter()

    def enter(self) -> None:
        window: Any = slicer.util.mainWindow() if hasattr(slicer, "app") else None
        probes = window.findChildren("ctkCollapsibleButton", "DataProbeCollapsibleWidget") if window else []
        self._folded = [probe for probe in probes if window.height < SHORT_WINDOW and not probe.collapsed]
        for probe in self._folded:
            probe.collapsed = True
        self.panel.enter()

    def exit(self) -> None:
        for probe in self._folded:
            probe.collapsed = False
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class ModuleTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()
        self.sample = load_sample()


def register_samples(thumbnail: Path) -> None:
    """Add the synthetic samples to Sample Data. It can only load files, so each is a tiny file for `SampleReader`."""
    import SampleData

    for name in SAMPLES:
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="AirwayTreeAnalysis",
            sampleName=name,
            uris=f"data:,{name}",  # the file's content, so nothing is downloaded
            fileNames=name + _SAMPLE_SUFFIX,
            nodeNames=name,
            loadFileTypes="AirwayTreeSample",
            thumbnailFileName=str(thumbnail),
        )


class SampleReader:
    """A file reader, in Slicer's terms, that generates the sample which a file is named after."""

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Synthetic airway sample")

    def fileType(self) -> str:
        return "AirwayTreeSample"

    def extensions(self) -> list[str]:
        return [f"{self.description()} (*{_SAMPLE_SUFFIX})"]

    def canLoadFile(self, path: str) -> bool:
        return Path(path).suffix == _SAMPLE_SUFFIX and Path(path).stem in SAMPLES

    def load(self, properties: dict[str, Any]) -> bool:
        self.parent.loadedNodes = [SAMPLES[Path(properties["fileName"]).stem]().GetID()]
        return True
