"""A tree and its mask as one line of text, which a scene saves and a child process hands over."""

import base64
import json
import zlib
from math import prod
from typing import Any, NamedTuple

import numpy as np

from airwaytree.arrays import Indices
from airwaytree.centerline import Mask
from airwaytree.errors import InputError
from airwaytree.storage import MAX_JSON_BYTES
from airwaytree.tree import Note, Tree
from airwaytree.tree.files import from_document, to_document

FORMAT_VERSION = 1
MAX_FOREGROUND_VOXELS = 200_000_000


class Packed(NamedTuple):
    tree: Tree | None = None
    mask: Mask | None = None
    voxel_branches: Indices | None = None


def pack(content: Packed) -> str:
    document: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if content.tree is not None:
        document["tree"] = to_document(content.tree, {}, (), {})
    if (mask := content.mask) is not None:
        document["mask"] = {
            "source": mask.source,
            "size": mask.size,
            "ijk_to_ras": mask.ijk_to_ras.tolist(),
            "steps": np.diff(np.column_stack([mask.starts, mask.stops]).ravel(), prepend=0).tolist(),
            "notes": mask.notes,
        }
    if (branches := content.voxel_branches) is not None:
        firsts = np.flatnonzero(np.append(True, branches[1:] != branches[:-1]))
        document["voxel_branches"] = [branches[firsts].tolist(), np.diff(firsts, append=len(branches)).tolist()]
    return base64.b64encode(zlib.compress(json.dumps(document).encode(), 1)).decode()


def unpack(text: str) -> Packed:
    try:
        document = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), MAX_JSON_BYTES))
        if document["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {document['format_version']}")
        tree = from_document(document["tree"], "it").tree if "tree" in document else None
        mask = _mask(**document["mask"]) if "mask" in document else None
        if tree is None or mask is None:
            return Packed(tree, mask)
        branches, counts = np.array(document["voxel_branches"], dtype=np.intp)
        if counts.sum() != len(mask) or not (branches.min() >= -1 and branches.max() < len(tree)):
            raise ValueError("its voxels do not fit its tree")
        return Packed(tree, mask, np.repeat(branches, counts))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        raise InputError(
            f"The tree saved in this scene cannot be read ({error}). Update AirwayTreeAnalysis, or analyze a copy of "
            "the segmentation."
        ) from error


def _mask(source: str, size: list[int], ijk_to_ras: list[Any], steps: list[int], notes: list[Any]) -> Mask:
    edges = np.cumsum(steps, dtype=np.intp)
    i, j, k = size
    starts, stops = edges.reshape(-1, 2).T
    mask = Mask(source, (i, j, k), np.reshape(ijk_to_ras, (4, 4)), starts, stops, tuple(Note(*note) for note in notes))
    if min(steps) < 0 or edges[-1] > prod(size) or len(mask) > MAX_FOREGROUND_VOXELS:
        raise ValueError("its mask does not fit its grid")
    return mask
