import numpy as np
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from airwaytree.centerline.graph import cells_of
from airwaytree.centerline.lumen import MARGIN, lumen_of
from airwaytree.images import read_mask


def random_lumen(seed):
    """A random mask that reaches every side, as a padded array; its lumen; and that lumen as an array."""
    rng = np.random.default_rng(seed)
    array = rng.random(rng.integers(3, 14, 3)) < rng.choice([0.08, 0.5, 0.85, 0.99])
    array[0, 0, 0] = array[-1, -1, -1] = True
    image = sitk.GetImageFromArray(array.astype(np.uint8))
    image.SetSpacing(rng.choice([0.5, 0.75, 1.25], 3).tolist())
    lumen = lumen_of(read_mask(image))
    array = np.pad(array, MARGIN)
    filled = np.zeros_like(array)
    filled[tuple(lumen.xyz[::-1])] = True
    return array, lumen, filled


@given(st.integers(0, 10**6))
def test_cavities_and_depths_agree_with_scipy(seed):
    array, lumen, filled = random_lumen(seed)
    enclosed = ndimage.binary_fill_holes(array)
    assert (enclosed <= filled).all()
    assert (filled <= (enclosed | [ndimage.binary_fill_holes(axial) for axial in array])).all()
    expected = ndimage.distance_transform_edt(filled, lumen.spacing[::-1])[filled]
    np.testing.assert_allclose(lumen.depths, expected, rtol=1e-6)


@given(st.integers(0, 10**6))
def test_cells_are_connected_exactly_as_voxels_are(seed):
    _, lumen, filled = random_lumen(seed)
    cells = cells_of(lumen)
    expected, count = ndimage.label(filled, np.ones((3, 3, 3)))
    pieces = cells.graph.pieces()[cells.of_voxel]
    assert len(set(zip(pieces, expected[filled], strict=True))) == len(set(pieces)) == count
