"""Digests that tell whether an input, a setting or a result has changed."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree import __version__


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """Of anything made of plain values, paths, arrays and dataclasses."""
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()


def contents_digest(files: Sequence[Path]) -> str:
    return digest([file_digest(path) for path in files])


def times_digest(files: Sequence[Path]) -> str:
    """Changes whenever the files may have, and costs no reading. Unlike mtime, ctime cannot be copied or set."""
    stats = {os.path.realpath(path): path.stat() for path in files}
    return digest([(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()])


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


def release_digest() -> str:
    """Of the version and the bundled atlas, models and weights. It is the same in a wheel and in the extension."""
    data = sorted((Path(__file__).parents[1] / "data").rglob("*"))
    return digest([__version__, [file_digest(path) for path in data if path.suffix in (".npz", ".json")]])
