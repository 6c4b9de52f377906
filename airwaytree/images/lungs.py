"""The lungs as a mask gives them, in one label, a label a lung or a label a lobe, and as a case's folder keeps them."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images.choosing import LabelImage
from airwaytree.images.mask import Mask
from airwaytree.images.reading import open_image
from airwaytree.images.runs import MAX_RUNS
from airwaytree.images.streams import checked_grid
from airwaytree.storage import replacing

if TYPE_CHECKING:
    import SimpleITK as sitk

MOST_PARTS = 24  # a label a segment is 20; more are the grey edge of a resampled mask
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Lungs:
    """Which part is which lung or lobe is not stated here. `planning` learns it from the airways."""

    parts: tuple[Mask, ...]  # one a label, all on one grid; some may be empty
    cut_off: bool = False  # the scan does not hold the whole of them
    fissures: Floats | None = None  # (N, 4) as `planning` once found them in the CT, for when that is not at hand

    @classmethod
    def read(cls, image_or_path: "sitk.Image | str | Path") -> "Lungs":
        """The lungs in a mask file or a SimpleITK image."""
        return cls.from_image(open_image(image_or_path))

    @classmethod
    def from_image(cls, image: LabelImage) -> "Lungs":
        """The segments that are named as lungs or lobes, or where there are none, all labels."""
        whole = image.lungs(None if image.lung_segments else "1-")
        parts = image.lung_parts()
        return cls(tuple(parts) if 1 < len(parts) <= MOST_PARTS else (whole,))

    @cached_property
    def mask(self) -> Mask:
        """All parts together."""
        starts, stops = np.hstack([[part.starts, part.stops] for part in self.parts])
        return self.parts[0].with_runs(starts, stops)

    @property
    def volume_mm3(self) -> float | None:
        """None if they are cut off."""
        return None if self.cut_off else self.mask.volume_mm3


def write_lungs(path: Path, lungs: Lungs) -> None:
    """A NumPy archive of each part's runs, which is far quicker to write and to read than an image."""
    grid = lungs.parts[0]
    steps = [np.diff(np.column_stack([part.starts, part.stops]).ravel(), prepend=0) for part in lungs.parts]
    arrays = {
        "format_version": FORMAT_VERSION,
        "size": grid.size,
        "ijk_to_ras": grid.ijk_to_ras,
        "run_counts": [len(part.starts) for part in lungs.parts],
        "steps": np.concatenate(steps).astype(np.uint32),
        "cut_off": lungs.cut_off,
        "fissures": np.empty((0, 4)) if lungs.fissures is None else lungs.fissures,
    }
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, np.asarray(values))


def read_stored_lungs(path: Path) -> Lungs:
    try:
        with np.load(path) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later release. Update AirwayTreeAnalysis.")
            if sum(member.file_size for member in stored.zip.infolist()) > 8 * MAX_RUNS:
                raise ValueError
            grid = checked_grid(path.name, stored["size"].tolist(), stored["ijk_to_ras"].reshape(4, 4))
            steps = np.split(stored["steps"].astype(np.uint32), 2 * np.cumsum(stored["run_counts"])[:-1])
            ends = [np.cumsum(part, dtype=np.intp).reshape(-1, 2) for part in steps]
            if not 0 < max(part.max(initial=0) for part in ends) <= prod(grid.size):
                raise ValueError
            parts = tuple(grid.with_runs(*part.T) if len(part) else grid for part in ends)
            return Lungs(parts, bool(stored["cut_off"]), stored["fissures"].astype(float).reshape(-1, 4))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged. Delete it, and analyze the case again with its lungs.") from error
