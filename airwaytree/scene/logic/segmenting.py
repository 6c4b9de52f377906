"""From a CT in the scene to an ordinary segmentation of its airways and lungs, which is then the user's to edit."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from airwaytree.errors import InputError
from airwaytree.images import CT, Lungs, Mask, Segment
from airwaytree.scene.case import SEGMENTED_FROM, nodes_of
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.inputs import SEGMENTATION, Inputs, ct_in_world, read_lung_parts, segment_names, volume_grid
from airwaytree.scene.jobs import Job
from airwaytree.scene.labelmaps import box_image, fill_segments
from airwaytree.tree import Note

AIRWAYS, RIGHT_LUNG, LEFT_LUNG = SEGMENTS = (  # in the order of the worker's labels
    Segment(1, "Airways", (0.71, 0.89, 1.0)),
    Segment(2, "Right lung", (0.77, 0.65, 0.57)),
    Segment(3, "Left lung", (0.67, 0.54, 0.45)),
)
SEGMENTER, _NOTES, _WHOLE_LUNGS = "AirwayTree.Segmenter", "AirwayTree.Notes", "AirwayTree.WholeLungs"  # attributes


def segmentation_of_ct(ct: Any) -> Any:
    """The segmentation that we made of this CT, edited or not, or None."""
    made = (node for node in nodes_of(ct.GetScene(), SEGMENTATION) if node.GetNodeReference(SEGMENTED_FROM) is ct)
    return next(made, None)


def start_segmenting(ct: Any, then: Callable[[Any], Any]) -> Job:
    """The job adds the segmentation to the scene, and gives what `then` makes of it."""
    grid = volume_grid(ct)

    def finish(found: dict[str, Any]) -> Any:
        if ct.GetScene() is None:
            raise InputError(_("The input was deleted while it was being analyzed."))
        return then(_add_segmentation(ct, grid, found))

    under_a_warp = CT(grid.source, slicer.util.arrayFromVolume(ct), grid.ijk_to_ras)
    return Job("segment", finish, [ct], ct=ct_in_world(ct) or under_a_warp)  # the world tells right from left


def with_own_segments(inputs: Inputs) -> Inputs:
    """Where the input is a segmentation of ours, its airways and its lungs need no choosing."""
    node, segments = inputs.airways, segment_names(inputs.airways)
    if not node.GetNodeReference(SEGMENTED_FROM):
        return inputs
    if inputs.lungs is None and {RIGHT_LUNG.name, LEFT_LUNG.name} & set(segments):
        inputs = replace(inputs, lungs=node, lung_segment=None)
    return replace(inputs, segment=inputs.segment or (AIRWAYS.name if AIRWAYS.name in segments else None))


def lungs_of(inputs: Inputs) -> Lungs | None:
    if inputs.lungs is None:
        return None
    is_cut_off = inputs.lungs.GetNodeReference(SEGMENTED_FROM) and not inputs.lungs.GetAttribute(_WHOLE_LUNGS)
    return replace(read_lung_parts(inputs.lungs, inputs.lung_segment), cut_off=bool(is_cut_off))


def segmenters_notes(node: Any) -> list[Note]:
    return [Note(*note) for note in json.loads(node.GetAttribute(_NOTES) or "[]")]


def _add_segmentation(ct: Any, grid: Mask, found: dict[str, Any]) -> Any:
    node = ct.GetScene().AddNewNodeByClass(SEGMENTATION, _("{name} segmentation").format(name=ct.GetName()))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.0)  # outlines leave the CT and the bronchi's colours in sight
    node.SetAndObserveTransformNodeID(ct.GetTransformNodeID())
    node.SetNodeReferenceID(SEGMENTED_FROM, ct.GetID())
    node.SetAttribute(SEGMENTER, found["segmenter"])
    node.SetAttribute(_NOTES, json.dumps(found["notes"]))
    node.SetAttribute(_WHOLE_LUNGS, "1" if found["whole_lungs"] else None)
    image = box_image(np.load(found["labels"]), found["corner"], grid.ijk_to_ras)
    fill_segments(node, grid, image, [segment for segment in SEGMENTS if segment.value in found["values"]])
    node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    for key in segment_names(node):
        node.GetSegmentation().GetSegment(key).SetTag("DICOM.SegmentAlgorithmType", "AUTOMATIC")
        node.GetSegmentation().GetSegment(key).SetTag("DICOM.SegmentAlgorithmName", found["segmenter"])
    return node
