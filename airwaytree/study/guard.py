"""The guard on the files that commands write: none replaces an input, or a file that this program did not write.

A hidden list beside the outputs has the digest of each, so one that a user has changed since is safe too.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError
from airwaytree.storage import read_json, write_json
from airwaytree.study.digests import file_digest
from airwaytree.study.folder import locked

WRITTEN = ".airwaytree-written.json"


@contextmanager
def guarded(outputs: Sequence[Path], inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Wrap all the work that leads to these files, so that a refusal comes before the long part."""
    refuse_to_replace(inputs, outputs)
    for path in outputs:
        if os.path.lexists(path) and not is_ours(path):
            raise InputError(
                f"{path} exists, and is not as this program wrote it. Move it away, or write the result elsewhere."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        for path in filter(Path.is_file, outputs):
            with locked(path.parent):
                write_json(path.parent / WRITTEN, _written(path.parent) | {path.name: file_digest(path)})


def refuse_to_replace(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    existing = list(filter(os.path.exists, outputs))
    for path in filter(os.path.exists, inputs):
        if any(map(path.samefile, existing)):
            raise InputError(f"{path} would be replaced by the results. Rename it, or write them elsewhere.")


def check_suffix(path: Path, *suffixes: str) -> None:
    if not path.name.lower().endswith(suffixes):
        raise InputError(f"{path.name} should end in {' or '.join(suffixes)}.")


def is_ours(path: Path) -> bool:
    return path.is_file() and _written(path.parent).get(path.name) == file_digest(path)


def _written(folder: Path) -> dict[str, Any]:
    try:
        return read_json(folder / WRITTEN, "list", 1)
    except InputError:  # missing or damaged, which makes every file the user's
        return {}
