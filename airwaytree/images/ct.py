"""A CT in Hounsfield units, on the grid that it came with."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from airwaytree.arrays import Floats
from airwaytree.images.mask import check_size, geometry_notes
from airwaytree.images.reading import _explaining_failure, _ijk_to_ras, _size
from airwaytree.tree import Note

if TYPE_CHECKING:
    import SimpleITK as sitk


@dataclass(frozen=True, eq=False)
class CT:
    source: str  # what messages call it
    hu: NDArray[np.int16]  # [k, j, i]
    ijk_to_ras: Floats  # (4, 4), with any order, sign or shear of the axes
    notes: tuple[Note, ...] = ()

    @property
    def size(self) -> tuple[int, int, int]:
        """Voxels along i, j, k."""
        k, j, i = self.hu.shape
        return i, j, k

    @property
    def spacing(self) -> Floats:
        """Millimetres from one voxel to the next along i, j, k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)


def read_ct(image_or_path: "sitk.Image | str | Path") -> CT:
    """The CT in a SimpleITK image or an image file."""
    import SimpleITK as sitk

    if isinstance(image_or_path, sitk.Image):
        source, image = "The image", image_or_path
    else:
        path = Path(image_or_path)
        with _explaining_failure(path):
            source, image = path.name, sitk.ReadImage(str(path))
    size, ijk_to_ras = _size(image, source), _ijk_to_ras(image, source)
    check_size(size, source)
    hu = sitk.GetArrayViewFromImage(image).astype(np.int16).reshape(size[::-1])
    return CT(source, hu, ijk_to_ras, geometry_notes(ijk_to_ras))
