"""The checksum of a compressed NRRD or MetaImage file. ITK ignores it, and reads damaged data as some other mask."""

import re
from pathlib import Path
from typing import Any, BinaryIO

from airwaytree.errors import InputError

BLOCK_BYTES = 4096  # a mask unpacks to as much as a thousand times this
ZLIB_OR_GZIP = 32 + 15


def verify_checksum(path: Path) -> None:
    """Refuse a damaged file. One that is not compressed, or not one plain stream, has nothing to verify."""
    with path.open("rb") as file:
        fields = _header_fields(file)
        offset = file.tell()
    compressed = fields.get("encoding") in ("gz", "gzip") or fields.get("compresseddata", "").lower() == "true"
    if not compressed or fields.get("lineskip", fields.get("headersize", "0")) != "0":
        return
    name = fields.get("datafile", fields.get("elementdatafile", "local"))
    data, offset = (path, offset) if name.lower() == "local" else (path.parent / name, 0)
    if data.is_file() and not _unpacks(data, offset):
        raise InputError(f"{path.name} is truncated or damaged. Copy or save it again.")


def _header_fields(file: BinaryIO) -> dict[str, str]:
    """The two formats' "key: value" or "Key = value" lines, by their keys in lower case and without spaces."""
    fields = {}
    for line in file:
        if field := re.fullmatch(r"([\w ]+?)(?:: |\s*=)(.*)", line.decode(errors="replace").strip()):
            fields[field[1].replace(" ", "").lower()] = field[2].strip()
        if "elementdatafile" in fields or ("encoding" in fields and not line.strip()):
            break
    return fields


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
