"""From an image or a file, in any form that we read, to a mask."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.errors import InputError, NotAMaskError
from airwaytree.images import files
from airwaytree.images.choosing import LabelImage
from airwaytree.images.dicom import is_dicom_seg, open_dicom_seg
from airwaytree.images.mask import LPS_FROM_RAS, Mask, check_size
from airwaytree.images.nifti import open_nifti
from airwaytree.images.nrrd import is_oriented, open_nrrd_or_metaimage, segments_in
from airwaytree.images.rasterise import open_surface
from airwaytree.images.runs import chunks_of
from airwaytree.images.streams import NO_ORIENTATION, affine, checked_grid

if TYPE_CHECKING:
    import SimpleITK as sitk


def read_mask(image_or_path: "sitk.Image | str | Path", labels: str | None = None) -> Mask:
    """The airway in an image, on that image's grid.

    Args:
        image_or_path: A SimpleITK image, or a NIfTI, NRRD, MetaImage, DICOM SEG or surface file.
        labels: Values ("1", "2-5,7", "512-") or segment names. Without it, the image must have one label, a segment
            named like an airway, or labels that together are one tree.

    Raises:
        InputError: The file cannot be read, states no voxel size, or nothing tells which label is the airway.
    """
    return open_image(image_or_path).airway(None if labels is None else str(labels).strip() or None)


def read_lungs(image_or_path: "sitk.Image | str | Path") -> Mask:
    """The segments of an image that are named as lungs or lobes, or where there are none, all its labels."""
    image = open_image(image_or_path)
    return image.lungs(None if image.lung_segments else "1-")


def open_image(image_or_path: "sitk.Image | str | Path") -> LabelImage:
    """An image's grid and names. Its voxels are read when they are asked for."""
    if not isinstance(image_or_path, str | Path):
        return _of_simpleitk(image_or_path)
    path = Path(image_or_path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if files.is_dicom(path):
        if not is_dicom_seg(path):
            raise NotAMaskError(f"{path.name} is a DICOM file, but no segmentation. For a CT, give its whole folder.")
        return open_dicom_seg(path)
    if files.has_suffix(path, files.SURFACE_SUFFIXES):
        return open_surface(path)
    if not files.has_suffix(path, files.IMAGE_SUFFIXES):
        form = files.other_form(path) or "in no form that can be read. Give NIfTI, NRRD, MetaImage, DICOM or a surface."
        raise NotAMaskError(f"{path.name} is {form}")
    image = open_nifti(path) if files.has_suffix(path, files.NIFTI_SUFFIXES) else open_nrrd_or_metaimage(path)
    return image if image.names else replace(image, names=files.nnunet_names(path))


def _of_simpleitk(image: "sitk.Image") -> LabelImage:
    import SimpleITK as sitk

    source, layers = "The image", image.GetNumberOfComponentsPerPixel()
    # Only the keys that we use are fetched: a header may hold text that is not valid Unicode.
    wanted = [key for key in image.GetMetaDataKeys() if key.startswith(("Segment", "AirwayTree", "qform_c", "sform_c"))]
    fields = {key.lower(): image.GetMetaData(key) for key in wanted}
    segments = segments_in(fields, layers, source)
    if (layers > 1 and not segments) or "complex" in image.GetPixelIDTypeAsString():
        raise NotAMaskError(f"{source} has several values a voxel. Save the airway on its own.")
    axes = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    matrix = affine(axes[:3, :3].T, image.GetOrigin()[:3], LPS_FROM_RAS) if image.GetDimension() > 2 else None
    oriented = is_oriented(fields) and not fields.get("qform_code") == fields.get("sform_code") == "0"
    grid = checked_grid(source, image.GetSize(), matrix, *[NO_ORIENTATION] * (not oriented))
    if layers > 1:
        check_size([*grid.size, layers], source)
    return LabelImage(grid, lambda n: chunks_of(sitk.GetArrayViewFromImage(image).reshape(-1, layers)[:, n]), segments)
