import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree.centerline import extract, extract_tree
from airwaytree.images import read_mask
from airwaytree.morphometry import measure_branches
from Testing.centerline.phantoms import flags
from Testing.centerline.thinning import points_outside


@pytest.mark.parametrize("folder", ["masks", "labelled-masks", "five-segmenters", "with-lobes"])
def test_the_root_is_the_trachea_and_points_are_in_the_lumen(real_data, folder):
    for path in sorted((real_data / folder).glob("*.n*")):
        mask = read_mask(path, "512-" if folder == "with-lobes" else None)
        tree = extract(mask).tree
        assert tree.points[:, 2].max() - tree.starts[0, 2] < 10, path.name
        assert tree.lengths[0] > 60 and tree.child_counts[0] == 2, path.name
        assert not tree.leaked.any(), path.name
        assert points_outside(tree, mask.to_image(crop=True)) == 0, path.name


def test_thick_slices(real_data):
    tree = extract_tree(real_data / "awkward/thick-slices.nii.gz")
    assert len(tree) > 50
    assert np.nanmin(tree.sections[:, 0]) >= 6


def test_fractional_values(real_data):
    path = real_data / "awkward/fractional-values.nii.gz"
    np.testing.assert_allclose(extract_tree(path).points, extract_tree(sitk.ReadImage(path) >= 0.5).points, atol=1e-3)


def test_many_islands(real_data):
    result = extract(read_mask(real_data / "awkward/many-islands.nii.gz"))
    assert {"gaps-bridged", "islands-left-out"} <= flags(result.tree)
    assert result.tree.bridged.any()
    assert 0 < np.mean(result.voxel_branches < 0) < 0.02


def test_many_segments(real_data):
    path = real_data / "awkward/many-segments.seg.nrrd"
    assert len(read_mask(path)) == len(read_mask(path, "airway")) != len(read_mask(path, "aorta"))


def test_leaked_into_lung(real_data):
    tree = extract_tree(real_data / "awkward/leaked-into-lung.nii.gz")
    assert "leaked" in flags(tree)
    assert tree.leaked.mean() > 0.8


@pytest.mark.parametrize("name", ["header-axes-wrong", "spacing-lost"])
def test_the_trachea_is_found_under_a_wrong_header(real_data, name):
    measures = measure_branches(extract_tree(real_data / f"awkward/{name}.nii.gz"))
    assert np.nanargmax(measures.diameters) == measures.lengths.argmax() == 0
