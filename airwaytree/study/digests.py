"""Digests that tell whether an input, a setting or a result has changed."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.images import input_files


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """Of anything made of plain values, paths, arrays and dataclasses."""
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()


def input_digest(path: Path) -> str:
    """Of an input's content, which for a header file includes the voxels stored beside it."""
    return digest([file_digest(part) for part in input_files(path)])


def input_stamp(path: Path) -> str:
    """Changes whenever the input may have, and costs no reading. Unlike mtime, ctime cannot be copied or set."""
    stats = [part.stat() for part in input_files(path)]
    return digest([path.resolve(), [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]])


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, Path | np.generic):
        return str(value)
    raise TypeError(f"cannot digest a {type(value).__name__}")
