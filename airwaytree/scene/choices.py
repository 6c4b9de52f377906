"""All that a user has chosen or corrected about one case, and its form in a saved scene."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.labeling import Atlas, read_atlas
from airwaytree.rules import RuleModel
from airwaytree.rules.files import model_from_text
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Settings
from airwaytree.study.settings import Point
from airwaytree.tree import Correction

FORMAT_VERSION = 1
UNKNOWN_ATLAS = "(unknown file)"  # a user's atlas, in a scene whose writer was not told where it is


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

    def rule_model(self) -> RuleModel | None:
        return model_from_text(self.model, "The model in this scene") if self.model else None

    def _read_atlas(self) -> Atlas | None:
        if self.atlas and not Path(self.atlas).is_file():
            message = _(
                "This case is named with an atlas that was not found: {path}. In Airway Atlas Labeling, under "
                "Advanced, load that atlas or press Use bundled."
            )
            raise InputError(message.format(path=self.atlas))
        return read_atlas(self.atlas) if self.atlas else None

    def settings(self) -> Settings:
        return Settings(
            root=self.root,
            model=self.rule_model(),
            atlas=self._read_atlas(),
            method=self.method,
            orientation=self.orientation,
            height_cm=self.height_cm,
        )

    def moved(self, matrix: Floats) -> "Choices":
        """With every correction's point moved by a 4 x 4 matrix."""

        def move(correction: Correction) -> Correction:
            r, a, s = (matrix @ [*correction.point, 1])[:3].tolist()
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
