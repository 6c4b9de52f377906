"""What a scene stores about a case, as text, and the analysis that follows from it. Needs no Slicer.

The tree and its mask are an .npz in base 64. Unlike tree.json that keeps the branches' order and every digit, so a case
that has been saved and loaded gives the very same results. The worker is handed a case in the same form.
"""

import base64
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.centerline import Extraction
from airwaytree.errors import InputError
from airwaytree.images import CT, Lungs, Mask
from airwaytree.images.ct import check_belongs
from airwaytree.images.lungs import read_stored_lungs, write_lungs
from airwaytree.labeling import Atlas, read_atlas
from airwaytree.morphometry.walls import WallSections
from airwaytree.rules import RuleModel
from airwaytree.rules.files import model_from_text, model_to_text
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis, Settings, analyze_tree
from airwaytree.study.settings import Point
from airwaytree.study.sources import Scan
from airwaytree.tree import Correction, Note, Tree, apply_corrections, with_carina

FORMAT_VERSION = 1  # of the packed tree
CHOICES_VERSION = 2  # version 1 lacks only fields that have a default
UNKNOWN_ATLAS = "(unknown file)"  # a user's atlas, in a scene whose writer was not told where it is
MAX_UNPACKED_BYTES = 500_000_000


@dataclass(frozen=True)
class Choices:
    segment: str | None = None
    root: Point | None = None
    to_world: tuple[float, ...] | None = None  # the input's parent transform when it was read; None for a warp
    segmenter: str | None = None  # None for a user's own mask
    lung_segment: str | None = None
    lung_volume_mm3: float | None = None
    model: str | None = None  # the text of a model.json, so that a saved scene needs no other file
    atlas: str | None = None  # only a path: an atlas holds other patients' trees, which must not travel with a scene
    atlas_time: float | None = None  # when that file was written, so that a changed atlas is read again
    method: str = "default"
    orientation: str = "header"
    height_cm: float | None = None
    removed_lobes: tuple[str, ...] = ()
    steps: tuple[tuple[Correction, ...], ...] = ()  # corrections, grouped as Undo takes them back
    in_file: tuple[Correction, ...] = ()  # what its corrections.json held when we last read or wrote it
    from_others: tuple[Correction, ...] = ()  # what turned up there meanwhile, which is not for Undo to take back

    @property
    def corrections(self) -> list[Correction]:
        return [correction for step in self.steps for correction in step]

    @property
    def steps_to_undo(self) -> list[int]:
        return [number for number, step in enumerate(self.steps) if not set(step) <= set(self.from_others)]

    def rule_model(self) -> RuleModel | None:
        return model_from_text(self.model, "The model in this scene") if self.model else None

    def _read_atlas(self) -> Atlas | None:
        if self.atlas and not Path(self.atlas).is_file():
            message = _("This case is named with an atlas that was not found: {path}.")
            raise InputError(message.format(path=self.atlas), setting="atlas")
        return read_atlas(self.atlas) if self.atlas else None

    def settings(self) -> Settings:
        return Settings(
            root=self.root,
            model=self.rule_model(),
            atlas=self._read_atlas(),
            method=self.method,
            orientation=self.orientation,
            height_cm=self.height_cm,
            removed_lobes=self.removed_lobes,
        )

    def moved(self, matrix: Floats) -> "Choices":
        """With every correction's point moved by a 4 x 4 matrix."""

        def move(correction: Correction) -> Correction:
            r, a, s = (matrix @ [*correction.point, 1])[:3].tolist()
            return replace(correction, point=(r, a, s))

        return replace(self, steps=tuple(tuple(map(move, step)) for step in self.steps))

    def to_text(self) -> str:
        return json.dumps({"format_version": CHOICES_VERSION, **asdict(self)})

    @classmethod
    def from_text(cls, text: str) -> "Choices":
        try:
            fields = json.loads(text)
            if (version := fields.pop("format_version")) not in range(1, CHOICES_VERSION + 1):
                raise ValueError(f"their format version is {version}")
            fields["steps"] = tuple(tuple(_correction(**one) for one in step) for step in fields["steps"])
            for key in ("in_file", "from_others"):
                fields[key] = tuple(_correction(**one) for one in fields.get(key, ()))
            fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
            return cls(**fields)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise InputError(
                f"The airway settings saved in this scene cannot be read ({error}). Update AirwayTreeAnalysis."
            ) from error


def choices_behind(settings: Settings, corrections: Sequence[Correction], atlas: str | None) -> Choices:
    """For a case that was analyzed outside a scene. `atlas` is the path of its own atlas, if it has one."""
    return Choices(
        root=settings.root,
        model=model_to_text(settings.model) if settings.model else None,
        atlas=atlas,
        method=settings.method,
        orientation=settings.orientation or "header",
        height_cm=settings.height_cm,
        removed_lobes=settings.removed_lobes,
        steps=tuple((correction,) for correction in corrections),
        in_file=tuple(corrections),
    )


def _correction(action: str, point: list[float], name: str | None) -> Correction:
    r, a, s = np.array(point, dtype=float).tolist()
    return Correction("delete" if action == "delete" else "name", (r, a, s), name)


class Packed(NamedTuple):
    tree: Tree | None = None
    mask: Mask | None = None
    voxel_branches: Indices | None = None
    walls: WallSections | None = None  # with these and the lungs' fissures, a scene need not hold the CT
    lungs: Lungs | None = None


def pack(content: Packed) -> str:
    header: dict[str, Any] = {"format_version": FORMAT_VERSION}
    arrays: dict[str, Any] = {} if content.voxel_branches is None else {"voxel_branches": content.voxel_branches}
    for part, value in (("tree", content.tree), ("mask", content.mask), ("walls", content.walls)):
        if value is not None:
            members = {field.name: getattr(value, field.name) for field in fields(value)}
            header[part] = {key: member for key, member in members.items() if not isinstance(member, np.ndarray)}
            arrays |= {f"{part}.{key}": member for key, member in members.items() if key not in header[part]}
    if content.lungs:
        with TemporaryDirectory() as folder:
            write_lungs(Path(folder, "lungs.npz"), content.lungs)
            arrays["lungs"] = np.fromfile(Path(folder, "lungs.npz"), dtype=np.uint8)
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
        walls, lungs = _part(WallSections, "walls", header, arrays), None
        if "lungs" in arrays:
            with TemporaryDirectory() as folder:
                arrays["lungs"].tofile(Path(folder, "lungs.npz"))
                lungs = read_stored_lungs(Path(folder, "lungs.npz"))
        return _checked(Packed(tree, mask, arrays.get("voxel_branches"), walls, lungs))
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
    if "notes" in members:
        members["notes"] = tuple(Note(*note) for note in members["notes"])
    return kind(**members)


def _checked(content: Packed) -> Packed:
    tree, mask, branches, *_ = content
    if tree is not None and not ((tree.parents < np.arange(len(tree))).all() and tree.offsets[-1] == len(tree.points)):
        raise ValueError("its branches are not a tree")
    if mask is not None and not (len(mask.size) == 3 and 0 <= mask.starts[0] < mask.stops[-1] <= prod(mask.size)):
        raise ValueError("its mask does not fit its grid")
    if tree is not None and mask is not None and (branches is None or len(branches) != len(mask)):
        raise ValueError("its voxels do not fit its mask")
    return content


def packed_from(analysis: Analysis) -> Packed:
    """All that an analysis has taken from its images."""
    extraction, lungs = analysis.extraction, analysis.lungs
    if lungs and analysis.ct and analysis.lung_segments:
        lungs = replace(lungs, fissures=analysis.lung_segments.fissures)
    walls = analysis.walls.sections if analysis.ct else analysis.wall_sections
    mask, voxel_branches = (extraction.mask, extraction.voxel_branches) if extraction else (None, None)
    return Packed(analysis.extracted, mask, voxel_branches, walls, lungs)


def lies_on(tree: Tree, ct: CT) -> bool:
    try:
        check_belongs(ct, tree)
    except InputError:
        return False
    return True


unpacked = lru_cache(maxsize=4)(unpack)  # every click in a panel asks again


@lru_cache(maxsize=4)
def corrected_tree(packed: str, choices: str) -> Tree | None:
    """The tree as it is drawn, which takes no atlas. None where it cannot be read."""
    try:
        tree = unpacked(packed).tree
        return tree and apply_corrections(with_carina(tree)[0], Choices.from_text(choices).corrections).tree
    except InputError:
        return None


@lru_cache(maxsize=4)
def solve(packed: str, choices: Choices) -> Analysis:
    tree, mask, voxel_branches, walls, lungs = unpacked(packed)
    if tree is None:
        raise InputError("This case holds no tree. Press Apply.")
    analysis = analyze_tree(tree, choices.settings(), choices.corrections)
    analysis = replace(analysis, wall_sections=walls, lungs=lungs, scan=Scan(choices.segmenter))
    if mask is None or voxel_branches is None:
        return analysis
    return replace(analysis, extraction=Extraction(tree, mask, voxel_branches))
