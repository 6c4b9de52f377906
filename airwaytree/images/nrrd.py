"""NRRD and MetaImage files, and the segments that Slicer lists in the former. Both have a header of text lines."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError, NotAMaskError
from airwaytree.images.choosing import LabelImage, StoredSegment
from airwaytree.images.mask import LPS_FROM_RAS, check_size
from airwaytree.images.streams import NO_ORIENTATION, Stream, affine, checked_grid, refusing_damage, stream_values
from airwaytree.tree import Note

MAX_HEADER_BYTES = 10_000_000  # Slicer writes about a kilobyte a segment
UNKNOWN_ORIENTATION_LINE = "AirwayTree_Orientation:=unknown"

_TYPES = {
    "i1": "signedchar int8 int8_t met_char",
    "u1": "uchar unsignedchar uint8 uint8_t met_uchar",
    "i2": "short shortint signedshort signedshortint int16 int16_t met_short",
    "u2": "ushort unsignedshort unsignedshortint uint16 uint16_t met_ushort",
    "i4": "int signedint int32 int32_t met_int met_long",
    "u4": "uint unsignedint uint32 uint32_t met_uint met_ulong",
    "i8": "longlong longlongint signedlonglong signedlonglongint int64 int64_t met_long_long",
    "u8": "ulonglong unsignedlonglong unsignedlonglongint uint64 uint64_t met_ulong_long",
    "f4": "float met_float",
    "f8": "double met_double",
}
_DTYPES = {name: dtype for dtype, names in _TYPES.items() for name in names.split()}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_ENCODINGS |= dict.fromkeys(("txt", "text", "ascii"), "text")
_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_MM_IN_UNIT = {"": 1.0, "?": 1.0, "mm": 1.0, "millimeter": 1.0, "millimetre": 1.0, "cm": 10.0, "m": 1000.0}
_MM_IN_UNIT |= dict.fromkeys(("um", "\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"), 0.001)
_MM_IN_UNIT |= {"centimeter": 10.0, "centimetre": 10.0, "meter": 1000.0, "metre": 1000.0}


class TextHeader(NamedTuple):
    fields: dict[str, str]  # by key, in lower case and without spaces
    data_files: list[Path]  # none where the voxels follow the header
    end: int  # where they then start


class _Layout(NamedTuple):
    """What either format's fields come to."""

    shape: list[int]
    layers: int
    interleaved: bool  # a voxel's layers follow one another, and not a layer's voxels
    dtype: np.dtype
    streams: list[Stream]
    ijk_to_ras: Floats | None
    notes: list[Note]


def open_nrrd_or_metaimage(path: Path) -> LabelImage:
    source = path.name
    with refusing_damage(source):
        header = read_text_header(path)
        if not header.fields.keys() & {"sizes", "dimsize"}:
            raise InputError(f"{source} is not an NRRD or MetaImage file, or is truncated or damaged. Copy it again.")
        layout = (_nrrd_layout if "sizes" in header.fields else _metaimage_layout)(path, header)
    layers = layout.layers
    segments = segments_in(header.fields, layers, source)
    if layers != 1 and not segments:
        raise NotAMaskError(f"{source} is 4D, or has several values a voxel. Save the airway on its own.")
    grid = checked_grid(source, layout.shape, layout.ijk_to_ras, *layout.notes)
    if layers > 1:
        check_size([*grid.size, layers], source)
    count = prod(grid.size)

    def voxels(layer: int) -> Iterator[np.ndarray]:
        done = 0
        for chunk in stream_values(source, layout.streams, layout.dtype, count * layers):
            first, last = max(layer * count - done, 0), max((layer + 1) * count - done, 0)
            part = chunk[(layer - done) % layers :: layers] if layout.interleaved else chunk[first:last]
            done += len(chunk)
            if len(part):
                yield np.ascontiguousarray(part)

    return LabelImage(grid, voxels, segments)


def read_text_header(path: Path) -> TextHeader:
    """A field a line: "key: value" or "key:=value" in NRRD, and "Key = value" in MetaImage."""
    fields: dict[str, str] = {}
    listed: list[str] = []
    with path.open("rb") as file:
        lines = (line.decode(errors="replace").strip() for line in iter(lambda: file.readline(MAX_HEADER_BYTES), b""))
        for line in takewhile(lambda _: file.tell() < MAX_HEADER_BYTES, lines):
            if field := re.fullmatch(r"([\w \t]+)(?::=|:|=)(.*)", line):
                fields.setdefault("".join(field[1].split()).lower(), field[2].strip())
            if re.match(r"LIST\b", fields.get("datafile", fields.get("elementdatafile", ""))):
                listed = [name for name in lines if name]
            if "elementdatafile" in fields or ("encoding" in fields and not line):
                break
        end = file.tell()
    named = fields.get("datafile", fields.get("elementdatafile", "local"))
    names = listed or ([] if named.lower() == "local" else _numbered_names(named) or [named])
    return TextHeader(fields, [path.parent / name.replace("\0", "?") for name in names], end)


def _numbered_names(pattern: str) -> list[str]:
    """The files of a series such as "slice%03d.raw 1 40 1": a name, then the first number, the last and the step."""
    series = re.fullmatch(r"([^%]*%\d{0,2}d[^%]*?) (-?\d{1,5}) (-?\d{1,5})(?: (-?[1-9]\d{0,4}))?(?: \d)?", pattern)
    if not series:
        return []
    first, last, step = int(series[2]), int(series[3]), int(series[4] or 1)
    return [series[1] % number for number in range(first, last + (1 if step > 0 else -1), step)]


def _nrrd_layout(path: Path, header: TextHeader) -> _Layout:
    fields = header.fields
    shape = [int(size) for size in fields["sizes"].split()]
    directions = re.findall(r"none|\([^()]*\)", fields.get("spacedirections", ""))
    first_kind = fields.get("kinds", "domain").split()[0]
    interleaved = len(shape) > 3 and (directions[:1] == ["none"] or first_kind not in ("domain", "space"))
    layers = shape.pop(0 if interleaved else 3) if len(shape) > 3 else 1

    space = fields.get("space", "").lower()
    to_ras = _TO_RAS.get(("".join(word[:1] for word in space.split("-")) if "-" in space else space)[:3])
    axes = [_numbers(direction)[:3] for direction in directions if direction != "none"][:3]
    units = re.findall(r'"([^"]*)"', fields.get("spaceunits" if axes else "units", ""))
    if not axes:
        axes = np.diag([step for step in _numbers(fields.get("spacings", "")) if not np.isnan(step)][:3]).tolist()
        units, to_ras = units[interleaved:], None
    ijk_to_ras = None
    if len(axes) == 3:
        scale = _millimetres(units[:3] or [""], path.name) * (to_ras or LPS_FROM_RAS)
        ijk_to_ras = affine(axes, _numbers(fields.get("spaceorigin", "0 0 0"))[:3], scale)
    oriented = to_ras and is_oriented(fields)

    if fields["encoding"].lower() not in _ENCODINGS:
        raise InputError(f"{path.name} has the encoding {fields['encoding']!r:.20}. Save it as raw or gzip.")
    streams = []
    for data, start in [(data, 0) for data in header.data_files] or [(path, header.end)]:
        start = _after_lines(data, start, int(fields.get("lineskip", 0)))
        streams.append(Stream(data, _ENCODINGS[fields["encoding"].lower()], start, int(fields.get("byteskip", 0))))
    dtype = _dtype(fields["type"], fields.get("endian") == "big")
    return _Layout(shape, layers, interleaved, dtype, streams, ijk_to_ras, [] if oriented else [NO_ORIENTATION])


def _metaimage_layout(path: Path, header: TextHeader) -> _Layout:
    def field(*keys: str) -> str:
        return next((header.fields[key] for key in keys if key in header.fields), "")

    def is_set(*keys: str) -> bool:
        return field(*keys).lower() in ("true", "1")

    shape = [int(size) for size in field("dimsize").split()]
    spacing = _numbers(field("elementspacing", "elementsize"))[:3]
    matrix = _numbers(field("transformmatrix", "rotation", "orientation"))
    ijk_to_ras = None
    if len(spacing) == 3:
        directions = np.reshape(matrix, (len(shape), -1))[:3, :3] if matrix else np.eye(3)
        origin = _numbers(field("offset", "position", "origin") or "0 0 0")[:3]
        scale = _millimetres([field("distanceunits")], path.name) * LPS_FROM_RAS
        ijk_to_ras = affine(directions * np.c_[spacing], origin, scale)

    is_text = "binarydata" in header.fields and not is_set("binarydata")
    encoding = "text" if is_text else "gzip" if is_set("compresseddata") else "raw"
    skip = int(field("headersize") or 0)
    streams = [Stream(data, encoding, max(skip, 0), min(skip, 0)) for data in header.data_files]
    streams = streams or [Stream(path, encoding, skip if skip > 0 else header.end, min(skip, 0))]
    dtype = _dtype(field("elementtype"), is_set("binarydatabyteordermsb", "elementbyteordermsb"))
    layers = int(field("elementnumberofchannels") or 1)
    return _Layout(shape, layers, True, dtype, streams, ijk_to_ras, [] if matrix else [NO_ORIENTATION])


def is_oriented(fields: Mapping[str, str]) -> bool:
    """False for what we wrote from a file without an orientation. NRRD has to name a space all the same."""
    return fields.get("airwaytree_orientation") != "unknown"


def _numbers(text: str) -> list[float]:
    return [float(word) for word in re.findall(r"[^\s(),]+", text)]


def _dtype(name: str, big_endian: bool) -> np.dtype:
    return np.dtype("<>"[big_endian] + _DTYPES[name.replace(" ", "").lower().removesuffix("_array")])


def _millimetres(units: list[str], source: str) -> Floats:
    names = [unit.lower().removesuffix("s") for unit in units]
    if unknown := [unit for unit, name in zip(units, names, strict=True) if name not in _MM_IN_UNIT]:
        raise InputError(f"{source} gives its voxel size in {unknown[0]!r:.20}. Save it with the size in millimetres.")
    return np.array([_MM_IN_UNIT[name] for name in names])


def _after_lines(path: Path, start: int, lines: int) -> int:
    with path.open("rb") as file:
        file.seek(start)
        return start + sum(len(line) for _, line in zip(range(lines), file, strict=False))


def segments_in(fields: Mapping[str, str], layers: int, source: str) -> list[StoredSegment]:
    """The segments that a Slicer segmentation's header lists."""
    segments = []
    for number in sorted(int(key[7:-5]) for key in fields if re.fullmatch(r"segment[0-9]{1,9}_name", key)):
        name = fields.get(f"segment{number}_name", "").replace("\\\\", "\\")
        layer = fields.get(f"segment{number}_layer", str(number if layers > 1 else 0))  # older files: a layer each
        value = fields.get(f"segment{number}_labelvalue", "1")
        if not (re.fullmatch(r"\d{1,9}", layer) and re.fullmatch(r"\d{1,18}", value) and int(layer) < layers):
            raise InputError(f"{source} has a damaged entry for the segment {name!r}. Save it again from Slicer.")
        segments.append(StoredSegment(name, int(layer), int(value)))
    return segments
