"""What the modules read from the scene, as masks in world coordinates. The nodes are never changed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images import Mask
from airwaytree.images.choosing import StoredSegment, choose_segments, choose_values, runs_of_segments
from airwaytree.images.mask import check_size, geometry_notes
from airwaytree.images.runs import merge
from airwaytree.images.scanning import ValueRuns, chunks_of, scan
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.labelmaps import LABELMAP, labelmap, layer_images

SEGMENTATION = "vtkMRMLSegmentationNode"
_LUNG = re.compile(r"lung|lobe|^[lr][uml]l$", re.IGNORECASE)
_NOT_LUNG = re.compile(r"air ?way|bronch|trache|vessel|arter|vein|nodule|tumou?r|liver", re.IGNORECASE)


@dataclass(frozen=True)
class Inputs:
    airways: Any  # a segmentation, or a labelmap or other volume
    segment: str | None = None  # a segment's ID or name, or a volume's labels ("2-5,7"); None to choose by itself
    root: Any = None  # a point list, whose last point is at the top of the trachea
    lungs: Any = None
    lung_segment: str | None = None


def read_airways(node: Any, segment: str | None) -> Mask:
    """Without `segment`, the airway is recognised just as in a file."""
    if not node.IsA(SEGMENTATION):
        return _in_world(_volume_mask(node, segment), node)
    grid, scan_layer, segments = _layers(node)
    if key := segment_key(node, segment):
        return _in_world(_union(grid, scan_layer, [segments[key]]), node)
    return _in_world(choose_segments(grid, scan_layer, list(segments.values()), None), node)


def read_lungs(node: Any, segment: str | None) -> Mask:
    """Without `segment`: every label of a volume, or every segment that is named like a lung or a lobe."""
    if segment or not node.IsA(SEGMENTATION):
        return read_airways(node, segment or "1-")
    grid, scan_layer, segments = _layers(node)
    lungs = [one for one in segments.values() if _LUNG.search(one.name) and not _NOT_LUNG.search(one.name)]
    if not lungs and len(segments) > 1:
        message = _("{name} has no segment named as a lung or a lobe. Choose the lung segment.")
        raise InputError(message.format(name=node.GetName()))
    return _in_world(_union(grid, scan_layer, lungs or list(segments.values())), node)


def segment_names(node: Any) -> dict[str, str]:
    """A segmentation's segments, by ID. Other nodes have none."""
    if node is None or not node.IsA(SEGMENTATION):
        return {}
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() or key for key in segmentation.GetSegmentIDs()}


def segment_key(node: Any, segment: str | int | None) -> str | None:
    """The ID of a segment given by ID or name, or for a volume its labels as text."""
    if segment in (None, ""):
        return None
    if node is None or not node.IsA(SEGMENTATION):
        return str(segment)
    names = segment_names(node)
    matches = [str(segment)] if segment in names else [key for key, name in names.items() if name == segment]
    if len(matches) != 1:
        message = _("{name} has no single segment '{segment}'. Its segments are: {names}.")
        raise InputError(message.format(name=node.GetName(), segment=segment, names=", ".join(names.values())))
    return matches[0]


def linear_to_world(node: Any) -> Floats | None:
    """The matrix of a node's parent transforms, or None if one of them is a warp."""
    parent, matrix = node.GetParentTransformNode(), vtk.vtkMatrix4x4()
    if parent and not parent.IsTransformToWorldLinear():
        return None
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _in_world(mask: Mask, node: Any) -> Mask:
    """Left and right are judged where the views show the mask, so parent transforms count."""
    matrix = linear_to_world(node)
    if matrix is not None:
        if abs(np.linalg.det(matrix)) < 1e-6:
            raise InputError(_("The transform of {name} flattens it. Remove or correct it.").format(name=mask.source))
        return replace(mask, ijk_to_ras=matrix @ mask.ijk_to_ras)
    warp = vtk.vtkGeneralTransform()
    node.GetParentTransformNode().GetTransformToWorld(warp)
    image = labelmap(mask, np.ones(len(mask), dtype=np.uint8))
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, warp)
    grid = _grid(mask.source, image.GetExtent(), image.GetImageToWorldMatrix)
    return choose_values(replace(grid, notes=mask.notes), _runs(image, mask.source), None)


def _volume_mask(node: Any, labels: str | None) -> Mask:
    image = node.GetImageData() if node.IsA("vtkMRMLScalarVolumeNode") else None
    if image is None or image.GetNumberOfScalarComponents() != 1:
        raise InputError(_("{name} is not a segmentation or a labelmap.").format(name=node.GetName()))
    grid = _grid(node.GetName(), image.GetExtent(), node.GetIJKToRASMatrix)
    return choose_values(grid, _runs(image, grid.source), labels)


def _layers(node: Any) -> tuple[Mask, Callable[[int], ValueRuns], dict[str, StoredSegment]]:
    """A grid that holds every layer, a reader of layers on it, and where each segment is stored."""
    segmentation = node.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(LABELMAP):  # made from a model
        segmentation = slicer.vtkSegmentation()
        segmentation.DeepCopy(node.GetSegmentation())
        segmentation.CreateRepresentation(LABELMAP)
    images = layer_images(segmentation)
    filled = [image for image in images if image is not None and not image.IsEmpty()]
    if not filled:
        raise InputError(_("{name} is empty. Segment the airways first.").format(name=node.GetName()))
    reference = filled[0]
    if len(filled) > 1:
        reference = slicer.vtkOrientedImageData()
        geometry = segmentation.DetermineCommonLabelmapGeometry(segmentation.EXTENT_UNION_OF_SEGMENTS, None)
        slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, reference, False)
    grid = _grid(node.GetName(), reference.GetExtent(), reference.GetImageToWorldMatrix)

    def scan_layer(layer: int) -> ValueRuns:
        image = images[layer]
        if image not in filled:
            return ValueRuns(grid.starts, grid.stops, grid.starts)
        if image is not reference:
            image = slicer.vtkOrientedImageData()
            resample = slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage
            resample(images[layer], reference, image)
        return _runs(image, grid.source)

    segments = {
        key: StoredSegment(
            name, segmentation.GetLayerIndex(key, LABELMAP), segmentation.GetSegment(key).GetLabelValue()
        )
        for key, name in segment_names(node).items()
    }
    return grid, scan_layer, segments


def _union(grid: Mask, scan_layer: Callable[[int], ValueRuns], segments: list[StoredSegment]) -> Mask:
    starts, stops = runs_of_segments(scan_layer, segments)
    if not len(starts):
        message = _("The segment {segment} of {name} is empty. Choose another.")
        raise InputError(message.format(segment=segments[0].name, name=grid.source))
    starts, stops = merge(starts, stops)
    return replace(grid, starts=starts, stops=stops)


def _grid(source: str, extent: tuple[int, ...], get_matrix: Callable[[Any], None]) -> Mask:
    """An empty mask. A VTK image's first voxel need not be number 0, but ours is."""
    low, high = np.reshape(extent, (3, 2)).T
    size = tuple((high - low + 1).tolist())
    check_size(size, source)
    matrix = vtk.vtkMatrix4x4()
    get_matrix(matrix)
    ijk_to_ras = slicer.util.arrayFromVTKMatrix(matrix)
    notes = geometry_notes(ijk_to_ras)
    ijk_to_ras[:, 3] = ijk_to_ras @ [*low, 1]
    nothing = np.empty(0, dtype=np.intp)
    return Mask(source, size, ijk_to_ras, nothing, nothing, notes)


def _runs(image: Any, source: str) -> ValueRuns:
    return scan(chunks_of(vtk_to_numpy(image.GetPointData().GetScalars())), source)
