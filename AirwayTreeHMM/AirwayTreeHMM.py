"""A Slicer module for an airway tree's centerlines, bifurcation angles and hidden branching rules."""

import sys
from pathlib import Path
from typing import Any

import slicer

# Installed, the airwaytree package lies beside this file. In a checkout it is one folder up.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "airwaytree").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.insert(0, str(CHECKOUT))

from airwaytree.panel.module import Module, ModuleTest, ModuleWidget  # noqa: E402
from airwaytree.scene.i18n import tr as _  # noqa: E402
from airwaytree.scene.logic.rules import RulesLogic  # noqa: E402


class AirwayTreeHMM(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.describe(
            _("Airway Tree HMM"),
            _(
                "Choose a chest CT or an airway segmentation and press Apply, to get its centerline tree, the angles "
                "of every bifurcation, and the branching rule that a hidden Markov model gives each one. A trained "
                "neural network segments a CT, and another gives the names in the tables."
            ),
        )


class AirwayTreeHMMLogic(RulesLogic):
    """`process(node, segmentId=None)` blocks, and returns the result nodes by role."""


class AirwayTreeHMMWidget(ModuleWidget):
    def setup(self) -> None:
        from airwaytree.panel.rules import RulesPanel  # needs Qt, which the logic must not

        super().setup()
        self.show_panel(RulesPanel, AirwayTreeHMMLogic())


class AirwayTreeHMMTest(ModuleTest):
    def runTest(self) -> None:
        self.setUp()
        self.test_every_fork_of_the_sample_is_measured()

    def test_every_fork_of_the_sample_is_measured(self) -> None:
        nodes = AirwayTreeHMMLogic().process(self.sample)
        alphas = slicer.util.arrayFromTableColumn(nodes["bifurcations"], "alpha2_deg")
        self.assertGreater(len(alphas), 100)
        self.assertEqual(len(alphas), nodes["markups"].GetNumberOfControlPoints())
        self.assertTrue(20 < alphas.mean() < 70)
        self.delayDisplay("Test passed")
