"""The voxels of a NIfTI file, as a stream.

SimpleITK reads a truncated file without an error, and holds the whole image twice. Streaming notices the truncation,
checks gzip's checksum and needs no memory to speak of. The geometry still comes from SimpleITK.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.images.scanning import CHUNK_VOXELS

HEADER_BYTES = 348
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}


def stream_voxels(path: Path, count: int) -> Iterator[np.ndarray]:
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
