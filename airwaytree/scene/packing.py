"""A tree and its mask as one line of text, which a scene saves and a child process hands over.

It is an .npz in base 64. Unlike tree.json it keeps the branches' order and every digit, so a case that has been saved
and loaded gives the very same results.
"""

import base64
import io
import json
import zipfile
from dataclasses import fields
from math import prod
from typing import Any, NamedTuple

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.errors import InputError
from airwaytree.images import Mask
from airwaytree.tree import Note, Tree

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 500_000_000


class Packed(NamedTuple):
    tree: Tree | None = None
    mask: Mask | None = None
    voxel_branches: Indices | None = None


def pack(content: Packed) -> str:
    header: dict[str, Any] = {"format_version": FORMAT_VERSION}
    arrays: dict[str, Any] = {} if content.voxel_branches is None else {"voxel_branches": content.voxel_branches}
    for part, value in (("tree", content.tree), ("mask", content.mask)):
        if value is not None:
            members = {field.name: getattr(value, field.name) for field in fields(value)}
            header[part] = {key: member for key, member in members.items() if not isinstance(member, np.ndarray)}
            arrays |= {f"{part}.{key}": member for key, member in members.items() if key not in header[part]}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # numpy's own level is slow
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str) -> Packed:
    try:
        with np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it is too large")
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
        if header["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {header['format_version']}")
        tree, mask = _part(Tree, "tree", header, arrays), _part(Mask, "mask", header, arrays)
        return _checked(Packed(tree, mask, arrays.get("voxel_branches")))
    except Exception as error:  # base 64, zip, numpy and JSON each have their own ways to refuse damaged bytes
        raise InputError(
            f"The tree saved in this scene cannot be read ({error}). Update AirwayTreeAnalysis, or analyze a copy of "
            "the segmentation."
        ) from error


def _part(kind: type, part: str, header: dict[str, Any], arrays: dict[str, Any]) -> Any:
    if part not in header:
        return None
    members = {key: tuple(value) if isinstance(value, list) else value for key, value in header[part].items()}
    members |= {name.removeprefix(f"{part}."): array for name, array in arrays.items() if name.startswith(f"{part}.")}
    return kind(**members | {"notes": tuple(Note(*note) for note in members["notes"])})


def _checked(content: Packed) -> Packed:
    tree, mask, branches = content
    if tree is not None and not ((tree.parents < np.arange(len(tree))).all() and tree.offsets[-1] == len(tree.points)):
        raise ValueError("its branches are not a tree")
    if mask is not None and not (len(mask.size) == 3 and 0 <= mask.starts[0] < mask.stops[-1] <= prod(mask.size)):
        raise ValueError("its mask does not fit its grid")
    if tree is not None and mask is not None and (branches is None or len(branches) != len(mask)):
        raise ValueError("its voxels do not fit its mask")
    return content
