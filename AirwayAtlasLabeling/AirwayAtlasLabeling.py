"""A Slicer module that gives every bronchus its anatomical name."""

import sys
from pathlib import Path
from typing import Any

import slicer

# Installed, the airwaytree package lies beside this file. In a checkout it is one folder up.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "airwaytree").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.insert(0, str(CHECKOUT))

from airwaytree.panel.module import Module, ModuleTest, ModuleWidget, SampleReader, register_samples  # noqa: E402
from airwaytree.scene.i18n import tr as _  # noqa: E402
from airwaytree.scene.logic.names import NamesLogic  # noqa: E402


class AirwayAtlasLabeling(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.describe(
            _("Airway Atlas Labeling"),
            _(
                "Choose a chest CT or an airway segmentation and press Apply, to name its bronchi. The default names "
                "come from a trained neural network, and another segments a CT. Findings and doubtful names come first "
                "in the list: select one to see it, and rename it if it is wrong."
            ),
        )
        icon = Path(__file__).parent / "Resources" / "Icons" / "AirwayAtlasLabeling.png"
        slicer.app.connect("startupCompleted()", lambda: register_samples(icon))


class AirwayAtlasLabelingLogic(NamesLogic):
    """`process(node, segmentId=None)` blocks, and returns the result nodes by role."""


class AirwayAtlasLabelingFileReader(SampleReader):
    """Slicer registers a class of this name by itself."""


class AirwayAtlasLabelingWidget(ModuleWidget):
    def setup(self) -> None:
        from airwaytree.panel.names import NamesPanel  # needs Qt, which the logic must not

        super().setup()
        self.show_panel(NamesPanel, AirwayAtlasLabelingLogic())


class AirwayAtlasLabelingTest(ModuleTest):
    def runTest(self) -> None:
        self.setUp()
        self.test_the_sample_has_its_lobes_on_the_right_sides()

    def test_the_sample_has_its_lobes_on_the_right_sides(self) -> None:
        names = AirwayAtlasLabelingLogic().process(self.sample)["markups"]
        points = slicer.util.arrayFromMarkupsControlPoints(names, world=True)
        towards_right = {names.GetNthControlPointLabel(index): point[0] for index, point in enumerate(points)}
        for right, left in (("RUL", "LUL"), ("RLL", "LLL")):
            self.assertGreater(towards_right[right], towards_right["Trachea"])
            self.assertLess(towards_right[left], towards_right["Trachea"])
        self.delayDisplay("Test passed")
