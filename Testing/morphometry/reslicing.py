"""A mask as other slices would have shown it."""

import numpy as np
import SimpleITK as sitk


def resliced(mask, thickness, nearest=False):
    """The voxels that are at least half lumen or, with `nearest`, whose centre is. The k axis crosses the slices."""
    image = mask.to_image(crop=True)
    array, (*in_plane, step) = sitk.GetArrayViewFromImage(image), image.GetSpacing()
    middles = np.arange(0.01, len(array) * step, thickness)
    half = (1e-3 if nearest else thickness) / 2
    old = step * np.arange(len(array))
    overlaps = np.minimum(middles[:, None] + half, old + step / 2) - np.maximum(middles[:, None] - half, old - step / 2)
    slabs = [np.tensordot(row[row > 0], array[row > 0], 1) >= half for row in overlaps]
    result = sitk.GetImageFromArray(np.array(slabs, dtype=np.uint8))
    result.SetSpacing((*in_plane, thickness))
    result.SetOrigin(image.GetOrigin())
    result.SetDirection(image.GetDirection())
    return result
