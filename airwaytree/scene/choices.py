"""All that a user has chosen or corrected about one case, and its form in a saved scene."""

import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.centerline import Extraction
from airwaytree.errors import InputError
from airwaytree.labeling import read_atlas
from airwaytree.rules import RuleModel, read_model, write_model
from airwaytree.scene.packing import Packed, unpack
from airwaytree.study import Analysis, Settings, analyze_tree
from airwaytree.tree import Correction

FORMAT_VERSION = 1
Point = tuple[float, float, float]


@dataclass(frozen=True)
class Choices:
    segment: str | None = None
    root: Point | None = None
    to_world: tuple[float, ...] | None = None  # the input's parent transform when it was read; None for a warp
    lung_segment: str | None = None
    lung_volume_mm3: float | None = None
    model: str | None = None  # the text of a model.json, so that a saved scene needs no other file
    atlas: str | None = None  # only a path: an atlas holds other patients' trees, which must not travel with a scene
    atlas_time: float | None = None  # when that file was written, so that a changed atlas is read again
    method: str = "default"
    orientation: str = "header"
    height_cm: float | None = None
    steps: tuple[tuple[Correction, ...], ...] = ()  # corrections, grouped as Undo takes them back

    @property
    def corrections(self) -> list[Correction]:
        return [correction for step in self.steps for correction in step]

    def settings(self) -> Settings:
        return Settings(
            root=self.root,
            model=model_from_text(self.model) if self.model else None,
            atlas=read_atlas(self.atlas) if self.atlas else None,
            method=self.method,
            orientation=self.orientation,
            height_cm=self.height_cm,
        )

    def moved(self, matrix: Floats) -> "Choices":
        """With every correction's point moved by a 4 x 4 matrix."""

        def move(correction: Correction) -> Correction:
            r, a, s, _ = (matrix @ [*correction.point, 1]).tolist()
            return replace(correction, point=(r, a, s))

        return replace(self, steps=tuple(tuple(map(move, step)) for step in self.steps))

    def to_text(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_text(cls, text: str) -> "Choices":
        try:
            fields = json.loads(text)
            if (version := fields.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"their format version is {version}")
            fields["steps"] = tuple(tuple(_correction(**one) for one in step) for step in fields["steps"])
            fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
            return cls(**fields)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise InputError(
                f"The airway settings saved in this scene cannot be read ({error}). Update AirwayTreeAnalysis."
            ) from error


def _correction(action: str, point: list[float], name: str | None) -> Correction:
    r, a, s = np.array(point, dtype=float).tolist()
    return Correction("delete" if action == "delete" else "name", (r, a, s), name)


def model_to_text(model: RuleModel) -> str:
    with TemporaryDirectory() as folder:
        write_model(Path(folder, "model.json"), model)
        return Path(folder, "model.json").read_text(encoding="utf-8")


def model_from_text(text: str) -> RuleModel:
    with TemporaryDirectory() as folder:
        Path(folder, "model.json").write_text(text, encoding="utf-8")
        return read_model(Path(folder, "model.json"))


@lru_cache(maxsize=4)
def unpacked(packed: str) -> Packed:
    return unpack(packed)


@lru_cache(maxsize=4)
def solve(packed: str, choices: Choices) -> Analysis:
    """The analysis that follows from what a case stores."""
    tree, mask, voxel_branches = unpacked(packed)
    if tree is None:
        raise InputError("This case holds no tree. Press Apply.")
    analysis = analyze_tree(tree, choices.settings(), choices.corrections)
    if mask is None or voxel_branches is None:
        return analysis
    return replace(analysis, extraction=Extraction(tree, mask, voxel_branches))
