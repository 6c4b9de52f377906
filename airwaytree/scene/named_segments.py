"""The segmentation with a segment a bronchus. It is a result, yet Slicer's Segment Editor can change it."""

from typing import Any

import numpy as np
from vtk.util.numpy_support import vtk_to_numpy

from airwaytree.scene.case import SceneCase
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import SEGMENTATION, segment_names
from airwaytree.scene.labelmaps import fill_segmentation, layer_images
from airwaytree.study import Analysis, segmentation_of
from airwaytree.study.digests import digest

_ROLE = "names.segmentation"
_AS_DRAWN = "AirwayTree.AsDrawn"


def draw_named_segments(case: SceneCase, analysis: Analysis) -> None:
    """A user's edits are not drawn over: the edited node is set aside, and a new one takes its place."""
    if analysis.extraction is None:
        return
    if edited := edited_named_segments(case):
        edited.SetName(_("{name} (edited)").format(name=edited.GetName()))
        edited.SetDisplayVisibility(False)
        case.release(_ROLE)
    node = case.result(_ROLE, SEGMENTATION, _("named segments"))
    values, segments = segmentation_of(analysis)
    node.RemoveAttribute(_AS_DRAWN)  # a panel that watches the node would take the drawing for an edit
    fill_segmentation(node, analysis.extraction.mask, values, segments)
    node.SetAttribute(_AS_DRAWN, _signature(node, [values]))


def edited_named_segments(case: SceneCase) -> Any:
    """The case's named segmentation if it has been edited since it was drawn, or else None."""
    node = case.results().get(_ROLE)
    if node is None or not node.GetAttribute(_AS_DRAWN):
        return None
    images = layer_images(node.GetSegmentation())
    layers = [vtk_to_numpy(image.GetPointData().GetScalars()) for image in images if image and not image.IsEmpty()]
    return None if _signature(node, layers) == node.GetAttribute(_AS_DRAWN) else node


def _signature(node: Any, layers: list[np.ndarray]) -> str:
    """The segments' names and sizes. Saving may crop the labelmap and renumber its values, but keeps these."""
    counts = [count for values in layers for count in np.bincount(values[values > 0]).tolist() if count]
    return digest([sorted(segment_names(node).items()), sorted(counts)])
