"""One input of a study, and what is known about it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from airwaytree.errors import InputError, NotAMaskError
from airwaytree.images import IMAGE_SUFFIXES, input_files, is_ct
from airwaytree.images.files import SURFACE_SUFFIXES
from airwaytree.study.folder import CORRECTIONS, LUNGS, TREE
from airwaytree.study.settings import Settings
from airwaytree.tree import is_tree_file


@dataclass(frozen=True)
class Case:
    name: str
    source: Path  # a mask, a tree, a CT or its DICOM folder
    named: bool = False  # the name was given, rather than taken from the file's
    scanned: bool = False  # found in a folder, so it is skipped if it turns out to be no mask
    subject: str = ""
    visit: str = ""
    group: str = ""
    labels: str | None = None
    lung_mask: Path | None = None
    ct: Path | None = None  # the scan that a mask or tree was made from
    height_cm: float | None = None
    extras: tuple[tuple[str, str], ...] = ()  # its manifest's other columns, for the tables
    removed_lobes: tuple[str, ...] = ()
    problem: str | None = None  # why it cannot be analyzed, where that is clear without opening it

    @cached_property
    def is_tree(self) -> bool:
        return is_tree_file(self.source)

    def check(self) -> None:
        """Raises if it is not to be analyzed: a NotAMaskError for a CT that a folder's scan passes over."""
        if self.problem:
            raise InputError(self.problem)
        if self.scanned and is_ct(self.source):
            name = self.source.name
            raise NotAMaskError(f"{name} is a CT, in a folder that holds masks. Give it on its own to segment it.")

    def files(self) -> list[Path]:
        """Every file that its results depend on."""
        beside = [self.source.with_name(name) for name in (CORRECTIONS, LUNGS)] if self.source.name == TREE else []
        images = [file for path in (self.source, self.lung_mask, self.ct) if path for file in input_files(path)]
        return [*images, *filter(Path.exists, beside)]

    def absolute(self) -> "Case":
        return replace(
            self,
            source=self.source.absolute(),
            lung_mask=self.lung_mask and self.lung_mask.absolute(),
            ct=self.ct and self.ct.absolute(),
        )

    def settings(self, of_study: Settings) -> Settings:
        """The study's settings, with this case's own labels, height and removed lobes where it has them."""
        return replace(
            of_study,
            labels=self.labels or of_study.labels,
            height_cm=self.height_cm or of_study.height_cm,
            removed_lobes=self.removed_lobes or of_study.removed_lobes,
        )


def name_of(path: Path) -> str:
    """A file's name without its image or .json suffix, or a folder's name."""
    if path.is_dir():
        return Path(os.path.abspath(path)).name  # noqa: PTH100, since a link is called by its own name
    endings = "|".join(re.escape(ending) for ending in (".json", ".swc", ".dcm", *SURFACE_SUFFIXES, *IMAGE_SUFFIXES))
    return re.sub(f"(?<=.)({endings})$", "", path.name, flags=re.IGNORECASE)


def stored_measure(stored: Mapping[str, Any], key: str) -> float | None:
    """A height, volume or count that an earlier run wrote down."""
    value = stored.get(key)
    return float(value) if isinstance(value, int | float) and 0 < value < 1e9 else None
