"""What both modules' logics share: from the input nodes to a case with a current tree."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import slicer
from scipy.spatial import KDTree

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images import Lungs, Mask
from airwaytree.morphometry.ratios import checked_volume_mm3
from airwaytree.scene import worker
from airwaytree.scene.case import SEGMENTED_FROM, SceneCase
from airwaytree.scene.display import GROUPS, draw, names_shown
from airwaytree.scene.display.names import edited_named_segments
from airwaytree.scene.display.nodes import last_point
from airwaytree.scene.display.scans import cts_in, other_scan_in_view, scan_of
from airwaytree.scene.display.tubes import COLOURING, Colourings
from airwaytree.scene.display.views import show_case
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import Inputs, ct_in_world, is_ct, linear_to_world, read_airways, segment_key
from airwaytree.scene.jobs import Job
from airwaytree.scene.logic.segmenting import (
    SEGMENTER,
    lungs_of,
    segmentation_of_ct,
    segmenters_notes,
    start_segmenting,
    with_own_segments,
)
from airwaytree.scene.logic.study import corrections_file, merged_with_file, write_in_order
from airwaytree.scene.stored import Choices, Packed, pack, solve, unpacked
from airwaytree.study import Analysis

Nodes = dict[str, Any]  # result nodes by role
Choose = Callable[[Choices], Choices]  # sets one module's options
SAME_PLACE_MM = 0.01


class TreeLogic:
    """Methods that take a `node` accept the input or any of its results."""

    group: str
    colourings: Colourings

    def analysis(self, node: Any) -> Analysis:
        """The tree, measurements, rules and names behind the results that are shown."""
        return analysis_as_shown(self.case(node))

    def results(self, node: Any) -> Nodes:
        """This module's result nodes, by role."""
        return self.case(node).results(self.group)

    def is_stale(self, node: Any, segmentId: str | None = None) -> bool:
        """Whether the input has been edited or moved since the tree was extracted."""
        return input_has_changed(self.case(node, segmentId))

    def colour_by(self, node: Any, colouring: str) -> None:
        """Colour the tubes by one of the keys of `colourings`."""
        if colouring not in self.colourings:
            message = _("There is no colouring '{wrong}'. The choices are: {choices}.")
            raise InputError(message.format(wrong=colouring, choices=", ".join(self.colourings)))
        case, analysis = self.case(node), replace(self.analysis(node), lungs=None)  # as in `draw`
        if "model" not in case.results(self.group):
            GROUPS[self.group](case, analysis)
        case.results(self.group)["model"].SetAttribute(COLOURING, colouring)
        GROUPS[self.group](case, analysis)
        show_case(case, self.group)

    def apply(self, inputs: Inputs, choose: Choose, background: bool = False) -> Nodes | Job:
        """Show this module's results. With `background`, long work gives a running Job, which may give another."""
        if inputs.airways is None or inputs.airways.GetScene() is None:
            raise InputError(_("Choose a CT or an airway segmentation that is in the scene."))
        if is_ct(inputs.airways):

            def carry_on(segmentation: Any) -> Nodes | Job:
                return self.apply(replace(inputs, airways=segmentation, segment=None), choose, background)

            if segmentation := segmentation_of_ct(inputs.airways):
                return carry_on(segmentation)
            job = start_segmenting(inputs.airways, carry_on)
            return job if background else job.wait()
        inputs = replace(inputs, segment=segment_key(inputs.airways, inputs.segment))
        case = SceneCase.find(inputs.airways, inputs.segment)
        if case and inputs.airways is not case.inputs.airways:  # one of the case's results stands for its input
            inputs = replace(inputs, airways=case.inputs.airways, segment=case.choices.segment)
            if inputs.airways is None:
                return self._show(case, case.packed, choose(case.choices), case.inputs)
        inputs = with_own_segments(replace(inputs, segment=inputs.segment or (case.choices.segment if case else None)))
        return self._apply_to_mask(case, inputs, choose, background)

    def _apply_to_mask(self, case: SceneCase | None, inputs: Inputs, choose: Choose, background: bool) -> Nodes | Job:
        mask = read_airways(inputs.airways, inputs.segment).with_note(*segmenters_notes(inputs.airways))
        root, lungs = users_point(inputs.root) if inputs.root else None, lungs_of(inputs)
        to_world = linear_to_world(inputs.airways)
        own_ct = inputs.airways.GetNodeReference(SEGMENTED_FROM)
        scan = scan_of(case) if case else own_ct or next(iter(cts_in(inputs.airways.GetScene())), None)
        ct = ct_in_world(scan) if scan else None  # for a new case it is a guess, which the worker checks

        def finish(packed: str) -> Nodes | Job:
            if inputs.airways.GetScene() is None:
                raise InputError(_("The input was deleted while it was being analyzed."))
            case = SceneCase.find(inputs.airways, inputs.segment)  # it may have been made or corrected meanwhile
            found = unpacked(packed)
            if lungs and found.tree and not inputs.lungs.GetNodeReference(SEGMENTED_FROM):
                checked_volume_mm3(lungs.mask, found.tree)
            choices = replace(
                choices_following_input(case, packed, to_world) if case else Choices(),
                segment=inputs.segment,
                root=root,
                segmenter=inputs.airways.GetAttribute(SEGMENTER),
                to_world=None if to_world is None else tuple(to_world.ravel().tolist()),
                lung_segment=inputs.lung_segment,
                lung_volume_mm3=found.lungs.volume_mm3 if found.lungs else None,
            )
            nodes = self._show(case, packed, choose(choices), inputs)
            if found.walls is None and scan_of(self.case(nodes["model"])) not in (None, scan):  # a wrong guess
                return self.apply(inputs, choose, background)
            return nodes

        known = Packed(mask=mask, lungs=lungs)
        if case and case.choices.root == root and same_voxels(mask, case):
            if (ct is None or unpacked(case.packed).walls) and same_lungs(lungs, case):
                return finish(case.packed)
            known = unpacked(case.packed)._replace(lungs=lungs)
        choices = choose(Choices(root=root))
        if not background or (known.tree and not ct):
            return finish(worker.completed(known, choices, ct))
        watched = [inputs.airways, inputs.root, inputs.lungs]
        return Job("extract", finish, watched, case=pack(known), choices=choices.to_text(), ct=ct)

    def _process(self, inputs: Inputs, choose: Choose) -> Nodes:
        """For scripts, where a root point or lungs given to one module also hold for the other."""
        if case := SceneCase.find(inputs.airways, segment_key(inputs.airways, inputs.segment)):
            inputs = replace(inputs, root=inputs.root or case.inputs.root)
            if inputs.lungs is None:
                inputs = replace(inputs, lungs=case.inputs.lungs, lung_segment=case.inputs.lung_segment)
        return cast(Nodes, self.apply(inputs, choose))

    def _show(self, case: SceneCase | None, packed: str, choices: Choices, inputs: Inputs, name: str = "") -> Nodes:
        if shared := case and corrections_file(case):
            choices = merged_with_file(choices, shared)
        analysis = solve(packed, choices)  # first, so that a failure leaves the scene and the file as they were
        if shared:
            write_in_order(shared, choices.corrections)
        case = case or SceneCase.create(slicer.mrmlScene, name or _case_name(inputs))
        is_new_tree = packed != case.packed
        case.store(packed, choices, inputs)
        draw(case, analysis, self.group, is_new_tree)
        return case.results(self.group)

    def case(self, node: Any, segment: str | None = None) -> SceneCase:
        case = SceneCase.find(node, segment_key(node, segment))
        if case is None:
            raise InputError(_("There are no results for this input yet. Press Apply, or call process()."))
        return case


def users_point(point_list: Any) -> tuple[float, float, float]:
    """The last point of a list that a user has made. The last of our own names would be some small bronchus."""
    if any(point_list in case.results().values() for case in SceneCase.all(slicer.mrmlScene)):
        raise InputError(_("{name} is a result. Place a point of your own.").format(name=point_list.GetName()))
    return last_point(point_list)


def _case_name(inputs: Inputs) -> str:
    name = (inputs.airways.GetNodeReference(SEGMENTED_FROM) or inputs.airways).GetName()
    return name if SceneCase.find(inputs.airways) is None else f"{name} ({inputs.segment})"


def analysis_as_shown(case: SceneCase) -> Analysis:
    """Names are found again from what a case stores. A reviewed scene's are never changed without being asked."""
    analysis = case.analysis()
    if case.results("names") and names_shown(analysis) != case.node.GetParameter("names"):
        raise InputError(_("The atlas or the extension has changed since these names were found. Press Apply."))
    return analysis


def input_has_changed(case: SceneCase) -> bool:
    inputs = case.inputs
    try:
        return inputs.airways is not None and not same_voxels(read_airways(inputs.airways, inputs.segment), case)
    except InputError:  # the segment has been emptied or removed
        return True


def stale_message() -> str:
    return _("The airways have changed since these results were made. Press Apply first.")


def warning_about(case: SceneCase) -> str:
    """Why the results do not describe what the user has edited or sees, or "" if they do."""
    if input_has_changed(case):
        return stale_message()
    if edited := edited_named_segments(case):
        message = _(
            "{name} is a result, so your edits to it are not analyzed. Edit the original segmentation instead. "
            "Apply keeps the edited copy, under another name."
        )
        return message.format(name=edited.GetName())
    analysis_as_shown(case)  # which raises its own warning
    if shared := corrections_file(case):
        if merged_with_file(case.choices, shared).steps != case.choices.steps:
            return _("This case's corrections.json has been changed. Press Apply to follow it.")
    elif folder := case.node.GetParameter("study_folder"):
        return _("This case is no longer in {folder}, so corrections stay in the scene.").format(folder=folder)
    if scan := other_scan_in_view(case):
        return _("These airways do not lie on {name}, so the slice views leave them out.").format(name=scan.GetName())
    return ""


def same_voxels(mask: Mask, case: SceneCase) -> bool:
    """Compares places, because saving a scene may crop the grid and hardening a transform changes its matrix."""
    stored = unpacked(case.packed).mask
    if stored is None or len(stored) != len(mask):
        return False
    here, there = (one.ijk_to_ras[:3, :3] @ one.ijk + one.ijk_to_ras[:3, 3:] for one in (mask, stored))
    return bool(np.abs(here - there).max() < SAME_PLACE_MM)


def same_lungs(lungs: Lungs | None, case: SceneCase) -> bool:
    """By each part's size and first voxel, which is quick on millions of voxels. None is for a case's CT to fill."""

    def outline(parts: Sequence[Mask]) -> list[list[float]]:
        firsts = [(part, np.unravel_index(part.starts[0], part.size[::-1])[::-1]) for part in parts if len(part)]
        return [[len(part), *(part.ijk_to_ras @ [*first, 1]).round(1)] for part, first in firsts]

    stored = unpacked(case.packed).lungs
    if lungs is None:
        return case.inputs.lungs is None
    return stored is not None and outline(stored.parts) == outline(lungs.parts)


def choices_following_input(case: SceneCase, packed: str, to_world: Floats | None) -> Choices:
    """The case's choices, with its corrections carried along if a change of parent transform has moved the tree."""
    choices, old, new = case.choices, unpacked(case.packed).tree, unpacked(packed).tree
    if not choices.steps or to_world is None or choices.to_world is None or old is None or new is None:
        return choices
    motion = to_world @ np.linalg.inv(np.reshape(choices.to_world, (4, 4)))
    nearest = KDTree(new.points)
    moved, unmoved = (nearest.query(ends)[0].mean() for ends in (old.ends @ motion[:3, :3].T + motion[:3, 3], old.ends))
    return choices.moved(motion) if moved < unmoved else choices  # hardening changes the transform, yet moves nothing
