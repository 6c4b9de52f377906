"""What ITK does not tell about an image file: which files it is made of, and whether its data is whole."""

import re
import struct
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from airwaytree.errors import InputError
from airwaytree.images.runs import CHUNK_VOXELS

TEXT_HEADER_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
MAX_HEADER_BYTES = 10_000_000  # Slicer writes about a kilobyte a segment
BLOCK_BYTES = 4096  # a mask unpacks to as much as a thousand times this
ZLIB_OR_GZIP = 32 + 15
HEADER_BYTES = 348
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}


class TextHeader(NamedTuple):
    """The header of an NRRD or MetaImage file."""

    fields: dict[str, str]  # by key, in lower case and without spaces
    data_files: list[Path]  # none where the voxels follow the header
    end: int  # where they then start


def input_files(path: Path) -> list[Path]:
    """Every file whose content decides what is read from `path`, itself first. Missing ones are left out."""
    others = []
    if path.suffix.lower() in (".nhdr", ".mhd") and path.is_file():
        others += read_text_header(path).data_files
    if pair := re.fullmatch(r"(.*)\.(hdr|img)(\.gz)?", path.name, re.IGNORECASE):
        suffixes = [f"{kind}{packed}" for kind in (".hdr", ".img") for packed in ("", ".gz")]
        others += [path.with_name(pair[1] + (s.upper() if pair[2].isupper() else s)) for s in suffixes]
    if path.suffix.lower() != ".json":
        others += nnunet_descriptions(path)
    return list(dict.fromkeys([path, *filter(Path.is_file, others)]))


def nnunet_descriptions(path: Path) -> list[Path]:
    """Where nnU-Net keeps the names of a mask's labels: beside its predictions, and above its training labels."""
    folder = path.absolute().parent
    return [folder / "dataset.json", *[folder.parent / "dataset.json"] * folder.name.startswith("labelsT")]


def read_text_header(path: Path) -> TextHeader:
    """Both formats have a field a line: "key: value" in NRRD, "Key = value" in MetaImage."""
    fields: dict[str, str] = {}
    listed: list[str] = []
    with path.open("rb") as file:
        lines = (line.decode(errors="replace").strip() for line in iter(lambda: file.readline(MAX_HEADER_BYTES), b""))
        for line in takewhile(lambda _: file.tell() < MAX_HEADER_BYTES, lines):
            if field := re.fullmatch(r"([\w ]+?)(?:: |\s*=)(.*)", line):
                fields[field[1].replace(" ", "").lower()] = field[2].strip()
            if re.match(r"LIST\b", fields.get("datafile", fields.get("elementdatafile", ""))):
                listed = [name for name in lines if name]
            if "elementdatafile" in fields or ("encoding" in fields and not line):
                break
        end = file.tell()
    named = fields.get("datafile", fields.get("elementdatafile", "local"))
    names = listed or ([] if named.lower() == "local" else _numbered_names(named) or [named])
    return TextHeader(fields, [path.parent / name for name in names if "\0" not in name], end)


def _numbered_names(pattern: str) -> list[str]:
    """The files of a series such as "slice%03d.raw 1 40 1": a name, then the first number, the last and the step."""
    series = re.fullmatch(r"([^%]*%\d{0,2}d[^%]*?) +(-?\d{1,5}) +(-?\d{1,5})(?: +(-?[1-9]\d{0,4}))?(?: +\d)?", pattern)
    if not series:
        return []
    first, last, step = int(series[2]), int(series[3]), int(series[4] or 1)
    return [series[1] % number for number in range(first, last + (1 if step > 0 else -1), step)]


def verify_checksum(path: Path) -> None:
    """Refuse a damaged compressed NRRD or MetaImage file. ITK ignores the checksum, and reads some other mask."""
    fields, data_files, end = read_text_header(path)
    compressed = fields.get("encoding") in ("gz", "gzip") or fields.get("compresseddata", "").lower() == "true"
    if not compressed or fields.get("lineskip", fields.get("headersize", "0")) != "0":
        return
    streams = [(data, 0) for data in data_files if data.is_file()] if data_files else [(path, end)]
    if not all(_unpacks(*stream) for stream in streams):
        raise InputError(f"{path.name} is truncated or damaged. Copy or save it again.")


def _unpacks(path: Path, offset: int) -> bool:
    from zlib_ng import zlib_ng

    damage: Any = zlib_ng.error  # its stub does not call it an exception
    stream = zlib_ng.decompressobj(ZLIB_OR_GZIP)
    with path.open("rb") as file:
        file.seek(offset)
        try:
            while not stream.eof and (block := file.read(BLOCK_BYTES)):
                stream.decompress(block)
        except damage:
            return False
    return stream.eof


def nifti_voxels(path: Path, count: int) -> Iterator[np.ndarray]:
    """A NIfTI file's voxels in chunks. ITK reads a truncated file without an error, and holds the image twice."""
    from zlib_ng import gzip_ng, zlib_ng  # twenty times the standard library's speed on long runs of zeros

    damage: Any = (EOFError, gzip_ng.BadGzipFile, zlib_ng.error, struct.error, KeyError, ValueError, OverflowError)
    try:
        with path.open("rb") as raw:
            file = gzip_ng.GzipNGFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            header = file.read(HEADER_BYTES)
            order = "<" if struct.unpack_from("<i", header)[0] == HEADER_BYTES else ">"
            dtype = np.dtype(order + _DTYPES[struct.unpack_from(order + "h", header, 70)[0]])
            offset, slope, intercept = np.nan_to_num(struct.unpack_from(order + "3f", header, 108))
            file.seek(max(int(offset), HEADER_BYTES))
            for start in range(0, count, CHUNK_VOXELS):
                wanted = min(CHUNK_VOXELS, count - start)
                chunk = np.frombuffer(file.read(wanted * dtype.itemsize), dtype, wanted)
                yield chunk if slope == 0 or (slope, intercept) == (1, 0) else _scaled(chunk, slope, intercept)
            while file.read(CHUNK_VOXELS):  # reaching the end is what checks the checksum
                pass
    except damage as error:
        raise InputError(f"{path.name} is truncated or damaged. Copy or save it again.") from error


def _scaled(chunk: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Writers stretch a mask over the whole range of an integer type, and its labels come back a little off."""
    values = chunk * slope + intercept
    whole = np.rint(values)
    return np.where(np.abs(values - whole) < 0.02, whole, values)
