"""What a user can choose about an analysis."""

from dataclasses import dataclass
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.labeling import Atlas, parse_lobes
from airwaytree.rules import RuleModel

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Settings:
    """The choices for an analysis. Every one has a default."""

    labels: str | None = None  # which values of a mask are airway: "1", "2-5,7", "512-" or a segment's name
    root: Point | None = None  # an RAS point at the top of the trachea, where it is not found by itself
    model: RuleModel | None = None  # None for the bundled one
    atlas: Atlas | None = None  # likewise
    method: str = "default"  # one of labeling.METHODS
    orientation: str | None = None  # one of labeling.ORIENTATIONS; None for a tree file's own, or else "header"
    height_cm: float | None = None
    removed_lobes: tuple[str, ...] = ()  # such as ("RUL",), where surgery is known

    def __post_init__(self) -> None:
        object.__setattr__(self, "removed_lobes", parse_lobes(self.removed_lobes))
        for kind, package in (("model", "rules"), ("atlas", "labeling")):
            if isinstance(getattr(self, kind), str | Path):
                raise InputError(f"Settings needs the {kind} itself. Read it with airwaytree.{package}.read_{kind}.")


DEFAULTS = Settings()
