"""NIfTI-1, NIfTI-2 and Analyze files, whole or as a .hdr and an .img.

nibabel is not used: Slicer lacks it, and importing it takes longer than reading a mask. The tests compare with it.
"""

import re
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError, NotAMaskError
from airwaytree.images.choosing import LabelImage
from airwaytree.images.mask import LPS_FROM_RAS, Mask
from airwaytree.images.streams import (
    GZIP_MAGIC,
    NO_ORIENTATION,
    Stream,
    affine,
    checked_grid,
    refusing_damage,
    stream_values,
    unpacked,
)
from airwaytree.tree import Note

# Each field's type and offset, from nifti1.h and nifti2.h. A header starts with its own length.
_FIELDS = {
    "length": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S4", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scaling": (("2f4", 112), ("2f8", 176)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_LAYOUTS = [
    np.dtype({name: versions[version] for name, versions in _FIELDS.items()} | {"last": ("u1", length - 1)})  # type: ignore[call-overload]
    for version, length in enumerate((348, 540))
]
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_COMPLEX_AND_COLOUR = (32, 128, 1792, 2048, 2304)
_MM_IN_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns
_CARET = 30  # the code of an extension that names the labels
_SCANNER = 1  # the code of the scanner's own coordinates
MAX_EXTENSION_BYTES = 1 << 20  # TotalSegmentator's largest table of names takes 20 kB

_CONTRADICTED = Note(
    NO_ORIENTATION.flag,
    "The file's qform and sform are mirror images, so left and right cannot be told from its header.",
)


def pair_of(path: Path) -> list[Path]:
    """The .hdr and then the .img that `path` is one of. Either may be gzipped. Other files have no pair."""
    parts = re.fullmatch(r"(.*)\.(hdr|img)(\.gz)?", path.name, re.IGNORECASE)
    pair = []
    for kind in ("hdr", "img") if parts else ():
        assert parts
        plain = path.with_name(f"{parts[1]}.{kind.upper() if parts[2].isupper() else kind}")
        packed = plain.with_name(plain.name + ".gz")
        pair.append(path if kind == parts[2].lower() else packed if packed.exists() and not plain.exists() else plain)
    return pair


def open_nifti(path: Path) -> LabelImage:
    header_path, data_path = pair_of(path) or (path, path)
    with refusing_damage(path.name):
        with unpacked(_stream(header_path)) as file:
            content = file.read(_LAYOUTS[1].itemsize)
            header, order = _header(content, path.name)
            offset = max(int(header["vox_offset"]), header.itemsize + 4 if data_path == header_path else 0)
            end = min(offset, MAX_EXTENSION_BYTES) if data_path == header_path else MAX_EXTENSION_BYTES
            extensions = (content + file.read(max(end - len(content), 0)))[header.itemsize : end]
        shape = header["dim"][1 : 1 + header["dim"][0]].tolist()
        if header["datatype"] in _COMPLEX_AND_COLOUR or prod(shape[4:]) > 1:
            raise NotAMaskError(f"{path.name} has several values a voxel. Save the airway on its own.")
        dtype = np.dtype(order + _DTYPES[int(header["datatype"])])
        with np.errstate(all="ignore"):
            ijk_to_ras, notes = _geometry(header)
            slope, intercept = np.nan_to_num(header["scaling"], posinf=0, neginf=0).tolist()
        grid = checked_grid(path.name, shape, ijk_to_ras, *notes)
        data = _stream(data_path)._replace(skip=offset)

    def voxels(_layer: int) -> Iterator[np.ndarray]:
        for chunk in stream_values(path.name, [data], dtype, prod(grid.size)):
            yield chunk if slope == 0 or (slope, intercept) == (1, 0) else _scaled(chunk, slope, intercept)

    return LabelImage(grid, voxels, names=_label_table(extensions))


def nifti_header(grid: Mask, dtype: np.dtype, names: Mapping[int, str]) -> bytes:
    """What comes before the voxels of a NIfTI-1 file. The qform repeats the sform, as far as a rotation can."""
    from scipy.spatial.transform import Rotation

    ijk_to_ras, spacing = grid.ijk_to_ras, grid.spacing
    code = 0 if NO_ORIENTATION.flag in dict(grid.notes) else _SCANNER
    handedness = np.sign(np.linalg.det(ijk_to_ras))
    quaternion = Rotation.from_matrix(ijk_to_ras[:3, :3] / spacing * [1, 1, handedness]).as_quat(canonical=True)
    content = bytearray(_LAYOUTS[0].itemsize) + _extension(names)
    header = np.frombuffer(content, _LAYOUTS[0], 1)
    fields = {
        "length": header.itemsize,
        "magic": b"n+1",
        "dim": [3, *grid.size, 1, 1, 1, 1],
        "datatype": next(code for code, name in _DTYPES.items() if dtype == name),
        "bitpix": 8 * dtype.itemsize,
        "pixdim": [handedness, *spacing, 0, 0, 0, 0],
        "vox_offset": len(content),
        "scaling": [1, 0],
        "xyzt_units": 2,  # millimetres
        "qform_code": code,
        "sform_code": code,
        "quatern": quaternion[:3],
        "qoffset": ijk_to_ras[:3, 3],
        "srow": ijk_to_ras[:3],
    }
    for name, value in fields.items():
        header[name] = value
    return bytes(content)


def _extension(names: Mapping[int, str]) -> bytes:
    """Four bytes that say whether one follows, then its length (a multiple of 16), its code and its text."""
    if not names:
        return bytes(4)
    labels = "".join(f'<Label Key="{value}"><![CDATA[{name}]]></Label>' for value, name in names.items())
    table = f"<CaretExtension><VolumeInformation><LabelTable>{labels}</LabelTable></VolumeInformation></CaretExtension>"
    text = table.encode() + b" " * (-(len(table.encode()) + 8) % 16)
    return np.array([1, len(text) + 8, _CARET], "<i4").tobytes() + text


def _stream(path: Path) -> Stream:
    with path.open("rb") as file:
        return Stream(path, "gzip" if file.read(2) == GZIP_MAGIC else "raw")


def _header(content: bytes, source: str) -> tuple[Any, str]:
    """The header's fields, and its byte order."""
    for layout in _LAYOUTS:
        for order in "<>":
            if content[:4] == np.array(layout.itemsize, order + "i4").tobytes():
                return np.frombuffer(content, layout.newbyteorder(order), 1)[0], order
    raise InputError(f"{source} is not a NIfTI file, or is truncated or damaged. Copy or save it again.")


def _geometry(header: Any) -> tuple[Floats | None, list[Note]]:
    """The sform where there is one, since only it can hold a tilted grid, or else the qform."""
    is_nifti = header["magic"][:1] == b"n"  # Analyze uses these bytes for other things
    qform_code, sform_code, unit = (int(header[key]) * is_nifti for key in ("qform_code", "sform_code", "xyzt_units"))
    scale = _MM_IN_UNIT.get(unit & 7, 1.0)
    spacing = np.abs(header["pixdim"][1:4])
    sform, qform = affine(header["srow"].T[:3], header["srow"].T[3], scale), _qform(header, scale)
    if qform_code <= 0 and sform_code <= 0:
        matrix, notes = affine(np.diag(spacing), np.zeros(3), scale * LPS_FROM_RAS), [NO_ORIENTATION]
    elif sform_code <= 0 or (qform_code > 0 and _is_default(sform)):
        matrix, notes = qform, []
    elif qform_code <= 0 or _is_default(qform):
        matrix, notes = sform, []
    else:
        # An sform that leads to another scan or an atlas is not where Slicer shows the image, nor its true size.
        registered = qform_code == _SCANNER != sform_code and not np.allclose(sform[:, 3], qform[:, 3], atol=0.01)
        matrix = qform if registered else sform
        notes = [_CONTRADICTED] if np.linalg.det(sform) * np.linalg.det(qform) < 0 else []
    is_stated = matrix[:3, :3].any(axis=0).all() and (unit & 7 or not _is_default(matrix))
    return matrix if is_stated else None, notes


def _is_default(matrix: Floats) -> bool:
    return np.array_equal(np.abs(matrix), np.eye(4))


def _qform(header: Any, scale: float) -> Floats:
    vector = header["quatern"].astype(float)
    # As in the reference library: a scalar part that is only rounding error is zero.
    scalar = np.sqrt(1 - vector @ vector) if 1 - vector @ vector > 1e-7 else 0.0
    vector /= np.hypot(scalar, np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    steps = np.abs(header["pixdim"][1:4]) * [1, 1, -1 if header["pixdim"][0] < 0 else 1]
    return affine((rotation * steps).T, header["qoffset"], scale)


def _label_table(extensions: bytes) -> dict[int, str]:
    """The names in a Caret label table, which TotalSegmentator and Connectome Workbench write."""
    entries = re.findall(
        r'<Label\s[^<>]*?\bKey="(\d{1,9})"[^<>]*>\s*(?:<!\[CDATA\[)?([^<\]]*)', extensions.decode(errors="replace")
    )
    return {int(value): name.strip() for value, name in entries}


def _scaled(chunk: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Writers stretch a mask over the whole range of an integer type, and its labels come back a little off."""
    values = chunk * slope + intercept
    whole = np.rint(values)
    return np.where(np.abs(values - whole) < 0.02, whole, values)
