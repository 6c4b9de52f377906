"""The logic of AirwayTreeHMM."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer

from airwaytree.errors import InputError
from airwaytree.rules import RuleModel, read_model
from airwaytree.rules.files import model_from_text, model_to_text
from airwaytree.scene.case import SceneCase
from airwaytree.scene.display.tubes import RULE_COLOURINGS
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import Inputs, read_lungs
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.base import Choose, Nodes, TreeLogic
from airwaytree.scene.stored import Choices, Packed, pack

Model = RuleModel | str | Path | None  # a model, its file, or None for the bundled one


class RulesLogic(TreeLogic):
    group = "rules"
    colourings = RULE_COLOURINGS

    def process(
        self,
        node: Any,
        segmentId: str | None = None,
        *,
        model: Model = None,
        root: Any = None,
        lungs: Any = None,
        lungSegmentId: str | None = None,
    ) -> Nodes:
        """Extract the tree, unless that has been done, and show its rules. Blocks, and returns the nodes by role.

        `model` is a RuleModel or its file; by default, the bundled one. The other parameters are those of
        `NamesLogic.process`. Raises InputError for bad input, and then leaves the scene as it was.
        """
        return self._process(Inputs(node, segmentId, root, lungs, lungSegmentId), self.choosing(model))

    def choosing(self, model: Model) -> Choose:
        text = None if model is None else model_to_text(model if isinstance(model, RuleModel) else read_model(model))
        return lambda choices: replace(choices, model=text)

    def loaded_cases(self) -> list[SceneCase]:
        """The cases with results in the scene that came from a mask. Grown trees are left out."""
        cases = SceneCase.all(slicer.mrmlScene)
        return [
            case
            for case in cases
            if case.results() and (case.inputs.airways or "segmentation" in case.results("names"))
        ]

    def start_fit(
        self,
        inputs: Sequence[str | Path] | None = None,
        rules: int | str | None = None,
        engine: str = "numpy",
        emission: str = "folded",
    ) -> Job:
        """Start fitting to files and folders, or else to the loaded cases. The job gives a RuleModel.

        `rules` is a count or a range such as "2-8". Without it, the count is chosen by held-out BIC. `engine`
        "pyro" and `emission` "gaussian" are the paper's.
        """
        cases = [] if inputs else sorted(self.loaded_cases(), key=lambda case: case.name)
        if not inputs and not cases:
            raise InputError(_("No case has been analyzed yet. Press Apply on each one first, or fit to a folder."))
        return Job(
            "fit",
            lambda text: model_from_text(text, "The fitted model"),
            [case.inputs.airways for case in cases],
            trees=[pack(Packed(case.analysis().tree)) for case in cases],
            paths=[str(Path(path).resolve()) for path in inputs or ()],
            rules=str(rules) if rules else None,
            engine=engine,
            emission=emission,
        )

    def start_growth(
        self, model: Model = None, lungs: Any = None, lungSegmentId: str | None = None, seed: int = 0
    ) -> Job:
        """Start growing a synthetic tree, inside the lungs if given. The job gives the nodes of a new case."""
        mask = read_lungs(lungs, lungSegmentId) if lungs else None
        choices, inputs = self.choosing(model)(Choices(lung_segment=lungSegmentId)), Inputs(None, lungs=lungs)

        def finish(packed: str) -> Nodes:
            name = _("Synthetic tree {seed}").format(seed=seed)
            earlier = next((case for case in SceneCase.all(slicer.mrmlScene) if case.name == name), None)
            return self._show(earlier, packed, choices, inputs, name)

        return Job("grow", finish, [lungs], lungs=pack(Packed(mask=mask)), choices=choices.to_text(), seed=seed)
