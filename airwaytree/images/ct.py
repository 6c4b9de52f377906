"""A CT in Hounsfield units, on the grid that it came with, from DICOM or from an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images import files
from airwaytree.images.choosing import LabelImage
from airwaytree.images.dicom import is_dicom_seg
from airwaytree.images.reading import open_image
from airwaytree.images.runs import holds_grey_values
from airwaytree.images.series import as_hounsfield, find_series
from airwaytree.tree import Note

if TYPE_CHECKING:
    import SimpleITK as sitk

AIR_HU, SOFT_TISSUE_HU = (-1100, -700), (-200, 300)  # air and aerated lung; from fat to blood with contrast
LEAST_AIR, LEAST_SOFT_TISSUE = 0.01, 0.03  # shares of the voxels; the chest CTs that we tried have 15% or more of each
SAMPLE_VOXELS = 200_000


@dataclass(frozen=True, eq=False)
class CT:
    source: str  # what messages call it
    hu: NDArray[np.int16]  # [k, j, i]
    ijk_to_ras: Floats  # (4, 4), with any order, sign or shear of the axes
    notes: tuple[Note, ...] = ()
    slice_thickness_mm: float | None = None  # as DICOM states it; slices may overlap, so it is not the spacing
    kernel: str | None = None  # the reconstruction kernel, likewise

    @classmethod
    def from_image(cls, image: LabelImage) -> "CT":
        """The CT in an opened file or in a volume of the scene. Values that are not Hounsfield units are refused."""
        grid, hu, done = image.grid, None, 0
        for chunk in image.voxels(0):
            hu = np.empty(prod(grid.size), np.int16) if hu is None else hu  # once the file has proved to hold voxels
            hu[done : done + len(chunk)] = as_hounsfield(chunk)
            done += len(chunk)
        assert hu is not None
        return _checked(cls(grid.source, hu.reshape(grid.size[::-1]), grid.ijk_to_ras, grid.notes))

    @property
    def size(self) -> tuple[int, int, int]:
        """Voxels along i, j, k."""
        k, j, i = self.hu.shape
        return i, j, k

    @property
    def spacing(self) -> Floats:
        """Millimetres from one voxel to the next along i, j, k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)


def read_ct(source: "sitk.Image | str | Path") -> CT:
    """A CT in Hounsfield units. It holds no patient's name, ID or date.

    Args:
        source: A DICOM folder or multi-frame file, a NIfTI, NRRD or MetaImage file, or a SimpleITK image. Of several
            DICOM series, the thinnest whole one is taken, and a note says so.

    Raises:
        InputError: It is no CT, slices are missing, or the values are not Hounsfield units.
    """
    return next(read_cts(source))


def read_cts(source: "sitk.Image | str | Path") -> Iterator[CT]:
    """As `read_ct`, and then a DICOM folder's other whole series, for when the first turns out to be no chest."""
    if not (isinstance(source, str | Path) and _is_dicom_ct(Path(source))):
        yield CT.from_image(open_image(source))
        return
    found = find_series(Path(source))
    refusals: list[InputError] = []
    for series in found:
        try:
            grid, hu = series.stacked()
            choice = f"Of {len(found)} CT series, {series} was taken, as the thinnest that fits."
            message = " ".join([choice, *(refusal.message for refusal in refusals)])
            notes = (*grid.notes, *[Note("series-chosen", message)] * (len(found) > 1))
            ct = _checked(CT(grid.source, hu, grid.ijk_to_ras, notes, series.thickness, series.kernel))
        except InputError as error:
            refusals.append(error)
            if len(refusals) == len(found):
                raise refusals[0] from None
        else:
            yield ct


def is_ct(source: "sitk.Image | str | Path") -> bool:
    """Whether to read this as a CT and not as a mask. It looks only at an image's first voxels."""
    if isinstance(source, str | Path):
        path = Path(source)
        if _is_dicom_ct(path):
            return True
        if not files.has_suffix(path, files.IMAGE_SUFFIXES):
            return False
    try:
        return holds_grey_values(open_image(source).voxels(0))
    except InputError:
        return False  # reading it as a mask says why


def _is_dicom_ct(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and files.is_dicom(path) and not is_dicom_seg(path))


def _checked(ct: CT) -> CT:
    sample = ct.hu.ravel()[np.random.default_rng(0).integers(ct.hu.size, size=SAMPLE_VOXELS)]
    air, tissue = (((low <= sample) & (sample <= high)).mean() for low, high in (AIR_HU, SOFT_TISSUE_HU))
    if air < LEAST_AIR or tissue < LEAST_SOFT_TISSUE:
        raise InputError(
            f"{ct.source} is not a CT in Hounsfield units: its values run from {sample.min()} to {sample.max()}, with "
            f"no {'air near -1000' if air < LEAST_AIR else 'soft tissue near 0'}. Give the scan as the scanner saved "
            "it, before any window, shift or normalisation."
        )
    return ct
