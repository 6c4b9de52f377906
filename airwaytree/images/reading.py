"""From an image, or an image file, to a mask. LPS stops here."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError, NotAMaskError
from airwaytree.images.choosing import LabelImage, StoredSegment
from airwaytree.images.files import TEXT_HEADER_SUFFIXES, nifti_voxels, verify_checksum
from airwaytree.images.mask import LPS_FROM_RAS, Mask, check_size
from airwaytree.images.runs import chunks_of
from airwaytree.tree import Note

if TYPE_CHECKING:
    import SimpleITK as sitk

    Header: TypeAlias = sitk.Image | sitk.ImageFileReader

IMAGE_SUFFIXES = (".seg.nrrd", ".seg.nhdr", ".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
SPACING_RANGE_MM = (0.001, 100.0)


def read_mask(image_or_path: "sitk.Image | str | Path", labels: str | None = None) -> Mask:
    """The foreground of an image.

    `labels` picks it by value ("1", "2-5,7", "512-") or by the names of a Slicer segmentation's segments. Without it,
    the image must have one label, a segment named like an airway, or labels that together are one tree.
    """
    import SimpleITK as sitk

    labels = None if labels is None else str(labels).strip() or None
    if isinstance(image_or_path, sitk.Image):
        return _label_image(image_or_path, "The image", None).airway(labels)
    path = Path(image_or_path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    reader = sitk.ImageFileReader()
    with _explaining_failure(path):
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
    return _label_image(reader, path.name, path).airway(labels)


def _label_image(header: "Header", source: str, path: Path | None) -> LabelImage:
    import SimpleITK as sitk

    # Only the keys that we use are fetched: a header may hold text that is not valid Unicode.
    wanted = re.compile(r"Segment\d+_(Name|Layer|LabelValue)|[qs]form_code")
    metadata = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys() if wanted.fullmatch(key)}
    grid = Mask.empty(source, _size(header, source), _ijk_to_ras(header, source))
    if metadata.get("qform_code") == metadata.get("sform_code") == "0":
        message = "The file does not record its orientation, so left and right cannot be told from its header."
        grid = grid.with_note(Note("orientation-missing", message))

    layers = header.GetNumberOfComponentsPerPixel() if path is None else header.GetNumberOfComponents()
    segments = _segments_in(metadata, layers, source)
    if (layers > 1 and not segments) or "complex" in sitk.GetPixelIDValueAsString(header.GetPixelID()):
        raise NotAMaskError(f"{source} has several values a voxel, so it is not a mask. Save the airway on its own.")
    if layers > 1:
        check_size([*grid.size, layers], source)

    if path is not None and path.name.lower().endswith((".nii", ".nii.gz")):
        return LabelImage(grid, lambda _: nifti_voxels(path, prod(grid.size)))
    image = header
    if path is not None:
        if path.suffix.lower() in TEXT_HEADER_SUFFIXES:
            verify_checksum(path)
        with _explaining_failure(path):
            image = header.Execute()
    return LabelImage(grid, lambda n: chunks_of(sitk.GetArrayViewFromImage(image).reshape(-1, layers)[:, n]), segments)


def _segments_in(metadata: Mapping[str, str], layers: int, source: str) -> list[StoredSegment]:
    """The segments that a Slicer segmentation's header lists."""
    segments = []
    for number in sorted(int(key[7:-5]) for key in metadata if key.endswith("_Name")):
        name = metadata.get(f"Segment{number}_Name", "")
        layer = metadata.get(f"Segment{number}_Layer", str(number if layers > 1 else 0))  # older files: a layer each
        value = metadata.get(f"Segment{number}_LabelValue", "1")
        if not (re.fullmatch(r"\d{1,9}", layer) and re.fullmatch(r"\d{1,18}", value) and int(layer) < layers):
            raise InputError(f"{source} has a damaged entry for the segment {name!r}. Save it again from Slicer.")
        segments.append(StoredSegment(name, int(layer), int(value)))
    return segments


def _size(header: "Header", source: str) -> tuple[int, int, int]:
    size = header.GetSize()
    if prod(size) == 1:  # how Slicer saves a segmentation with nothing in it
        raise InputError(f"{source} is empty. Segment the airways first.")
    if len(size) < 3 or min(size[:3]) < 2:
        raise NotAMaskError(f"{source} is a 2D image. Give the whole 3D mask.")
    if prod(size[3:]) > 1:
        raise NotAMaskError(f"{source} is a 4D image of {prod(size[3:])} volumes. Save the airway's volume on its own.")
    return size[:3]


def _ijk_to_ras(header: "Header", source: str) -> Floats:
    direction = np.reshape(header.GetDirection(), (header.GetDimension(), -1))[:3, :3]
    spacing = np.array(header.GetSpacing()[:3])
    matrix = np.eye(4)
    matrix[:3] = LPS_FROM_RAS[:, None] * np.column_stack([direction * spacing, header.GetOrigin()[:3]])
    low, high = SPACING_RANGE_MM
    in_range = ((low <= np.abs(spacing)) & (np.abs(spacing) <= high)).all() and (np.abs(matrix) < 1e6).all()
    if not in_range or abs(np.linalg.det(direction)) < 0.5:
        raise InputError(
            f"{source} has an impossible geometry (voxels of {' x '.join(f'{s:g}' for s in spacing)} mm, or a broken "
            "origin or direction). Copy the CT's geometry to it."
        )
    return matrix


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        with _without_stderr() if path.suffix.lower() in (".mha", ".mhd") else nullcontext():
            yield
    except (RuntimeError, TypeError) as error:
        if "orthonormal" in str(error):
            raise InputError(f"{path.name} has a sheared grid. Resample it, or save it as NRRD.") from error
        raise InputError(
            f"{path.name} cannot be read: it is truncated or damaged, or not a NIfTI-1, NRRD or MetaImage file. "
            "Copy it again, or save it in one of those formats."
        ) from error


@contextmanager
def _without_stderr() -> Iterator[None]:
    """ITK's MetaImage reader prints its errors straight to the process's stderr, besides raising them."""
    if sys.__stderr__ is None:  # a windowed program on Windows
        yield
        return
    with Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
