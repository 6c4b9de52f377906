"""What has become of a case's input since its tree was extracted."""

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images import Mask
from airwaytree.scene.case import SceneCase
from airwaytree.scene.choices import Choices
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import read_airways
from airwaytree.scene.named_segments import edited_named_segments
from airwaytree.scene.solving import unpacked

SAME_PLACE_MM = 0.01


def input_has_changed(case: SceneCase) -> bool:
    inputs = case.inputs
    try:
        return inputs.airways is not None and not same_voxels(read_airways(inputs.airways, inputs.segment), case)
    except InputError:  # the segment has been emptied or removed
        return True


def stale_message() -> str:
    return _("The airways have changed since these results were made. Press Apply first.")


def warning_about(case: SceneCase) -> str:
    """Why the results do not describe what the user has edited, or "" if they do."""
    if input_has_changed(case):
        return stale_message()
    if edited := edited_named_segments(case):
        message = _(
            "{name} is a result, so your edits to it are not analyzed. Edit the original segmentation instead. "
            "Apply keeps the edited copy, under another name."
        )
        return message.format(name=edited.GetName())
    return ""


def same_voxels(mask: Mask, case: SceneCase) -> bool:
    """Compares places, because saving a scene may crop the grid and hardening a transform changes its matrix."""
    stored = unpacked(case.packed).mask
    if stored is None or len(stored) != len(mask):
        return False
    here, there = (one.ijk_to_ras[:3, :3] @ one.ijk + one.ijk_to_ras[:3, 3:] for one in (mask, stored))
    return bool(np.abs(here - there).max() < SAME_PLACE_MM)


def choices_following_input(case: SceneCase, packed: str, to_world: Floats | None) -> Choices:
    """The case's choices, with its corrections carried along if a change of parent transform has moved the tree."""
    from scipy.spatial import KDTree

    choices, old, new = case.choices, unpacked(case.packed).tree, unpacked(packed).tree
    if not choices.steps or to_world is None or choices.to_world is None or old is None or new is None:
        return choices
    motion = to_world @ np.linalg.inv(np.reshape(choices.to_world, (4, 4)))
    nearest = KDTree(new.points)
    moved, unmoved = (nearest.query(ends)[0].mean() for ends in (old.ends @ motion[:3, :3].T + motion[:3, 3], old.ends))
    return choices.moved(motion) if moved < unmoved else choices  # hardening changes the transform, yet moves nothing
