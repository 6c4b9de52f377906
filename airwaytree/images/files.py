"""Which form a file has, and which other files belong to it."""

import json
from pathlib import Path

from airwaytree.images.dicom import dicom_start
from airwaytree.images.nifti import pair_of
from airwaytree.images.nrrd import read_text_header
from airwaytree.images.series import dicom_files

NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
TEXT_HEADER_SUFFIXES = (".seg.nrrd", ".seg.nhdr", ".nrrd", ".nhdr", ".mha", ".mhd")
IMAGE_SUFFIXES = (*TEXT_HEADER_SUFFIXES, *NIFTI_SUFFIXES)
SURFACE_SUFFIXES = (".stl", ".obj", ".vtp", ".vtk")
MAX_DESCRIPTION_BYTES = 20_000_000  # older ones list every training case

_FROM_SLICER = "Load it in Slicer, and save the airway as .seg.nrrd."
_WITH_GEOMETRY = "Copy the scan's geometry to it, as with SimpleITK's CopyInformation, and save it as NIfTI or NRRD."
_OTHER_FORMS = {
    ".tif .tiff .png .jpg .jpeg .bmp .gif": f"a picture, with no voxel size or orientation of a scan. {_WITH_GEOMETRY}",
    ".npy .npz .mat .h5 .hdf5 .zarr .b2nd .pt .pkl": f"a bare array, with no voxel size. {_WITH_GEOMETRY}",
    ".raw .zraw .raw.gz": "voxels without a header. Give the .mhd or .nhdr file that belongs to them.",
    ".zip .tar .tar.gz .tgz .7z .rar": "an archive. Unpack it, and give the folder.",
    ".mrb .mrml": f"a Slicer scene. {_FROM_SLICER}",
    ".seg.vtm .vtm .vti .vtu .gipl .gipl.gz .mgz .mgh .mnc": f"an image or model in another format. {_FROM_SLICER}",
    ".ply .glb .gltf .3mf .off .fbx .wrl .x3d": "a surface in another format. Save it as STL, as with MeshLab.",
    ".mrk.json .fcsv": "a Slicer markup. Give the mask, or a centerline model as .vtp.",
    ".graphml": "a graph. Give the tree.json that it was exported from.",
    ".xlsx .xls .ods": 'a spreadsheet. If it is a manifest, save it as "CSV UTF-8".',
}


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_dicom(path: Path) -> bool:
    return bool(dicom_start(path))


def other_form(path: Path) -> str | None:
    """What a file is that people keep masks in and we do not read, and how to convert it."""
    return next((form for suffixes, form in _OTHER_FORMS.items() if has_suffix(path, tuple(suffixes.split()))), None)


def input_files(path: Path) -> list[Path]:
    """Every file whose content decides what is read from `path`, itself first. Missing ones are left out.

    For a folder, they are its DICOM files.
    """
    if path.is_dir():
        return dicom_files(path)
    others = pair_of(path)
    if has_suffix(path, (".nhdr", ".mhd")) and path.is_file():
        others += read_text_header(path).data_files
    if has_suffix(path, IMAGE_SUFFIXES):
        others += _nnunet_descriptions(path)
    return list(dict.fromkeys([path, *filter(Path.is_file, others)]))


def nnunet_names(path: Path) -> dict[int, str]:
    """The names of a mask's values in nnU-Net's dataset.json. Other programs use that name too, for other things."""
    for description in filter(Path.is_file, _nnunet_descriptions(path)):
        try:
            with description.open("rb") as file:
                labels = json.loads(file.read(MAX_DESCRIPTION_BYTES))["labels"]
            # Version 1 maps values to names, and version 2 names to values, or to lists of them for a region.
            pairs = [(key, value) if key.isdecimal() else (value, key) for key, value in labels.items()]
            singles = [(value[0] if isinstance(value, list) and len(value) == 1 else value, n) for value, n in pairs]
            return {int(value): str(name) for value, name in singles if not isinstance(value, list)}
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            continue
    return {}


def _nnunet_descriptions(path: Path) -> list[Path]:
    """nnU-Net puts one beside its predictions, and one above its folders of training labels."""
    folder = path.absolute().parent
    return [folder / "dataset.json", *[folder.parent / "dataset.json"] * folder.name.startswith("labelsT")]
