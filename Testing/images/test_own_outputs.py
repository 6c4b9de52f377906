"""Whatever we write and accept reads back as the tree that it was written from."""

from importlib.util import find_spec

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree import extract_tree
from airwaytree.growth import grow_tree
from airwaytree.images import Segment, rasterise, read_mask, write_nifti, write_segmentation
from airwaytree.labeling.nomenclature import describe
from airwaytree.rules import bundled_model
from airwaytree.study import analyze, write_case
from airwaytree.study.segmentation import VALUES
from airwaytree.synthetic import synthetic_mask
from airwaytree.tree import Correction, write_polydata


def troubled_analysis(seed):
    """Of a mask with an island and a leak, after two deletions."""
    image, rng = synthetic_mask(seed, spacing=1.0), np.random.default_rng(seed)
    clean, array = extract_tree(image), sitk.GetArrayFromImage(image)
    tip = clean.ends[rng.choice(np.flatnonzero((clean.child_counts == 0) & (clean.generations > 4)))]
    centre = image.TransformPhysicalPointToIndex((tip * [-1, -1, 1]).tolist())[::-1]
    offsets = np.ogrid[tuple(slice(-middle, side - middle) for middle, side in zip(centre, array.shape, strict=True))]
    array[sum(offset**2 for offset in offsets) < 100] = 1
    array[-4:, :3, :3] = 1
    troubled = sitk.GetImageFromArray(array)
    troubled.CopyInformation(image)
    tree = extract_tree(troubled)
    deleted = rng.choice(np.flatnonzero((tree.generations >= 3) & ~tree.sum_over_subtrees(tree.leaked)), 2)
    analysis = analyze(troubled, corrections=[Correction.at(tree, branch, "delete") for branch in deleted])
    assert analysis.tree.leaked.any() and len(analysis.tree) < len(tree)
    return analysis


def assert_same(found, tree):
    for name in ("parents", "offsets", "ids", "leaked", "bridged"):
        np.testing.assert_array_equal(getattr(found, name), getattr(tree, name))
    for name in ("points", "radii", "sections"):
        np.testing.assert_allclose(getattr(found, name), getattr(tree, name), atol=0.002, rtol=0)


@pytest.mark.parametrize("seed", range(2))
def test_a_cases_files(tmp_path, seed):
    analysis = troubled_analysis(seed)
    write_case(tmp_path, analysis)
    paths = [tmp_path / "labels.seg.nrrd", tmp_path / "tree.json"]
    if find_spec("vtkmodules"):
        paths.append(tmp_path / "exported.vtp")
        write_polydata(paths[-1], analysis.tree, analysis.branch_table())
    for path in paths:
        again = analyze(path)
        assert_same(again.tree, analysis.tree)
        assert again.naming.names == analysis.naming.names
    write_case(tmp_path / "again", analyze(paths[0]))
    assert (tmp_path / "again" / "labels.seg.nrrd").read_bytes() == paths[0].read_bytes()


def test_a_grown_mask(tmp_path):
    image = rasterise(grow_tree(bundled_model(), seed=0).without_contacts().tree, 1.0)
    write_nifti(tmp_path / "grown.nii.gz", image)
    assert_same(extract_tree(tmp_path / "grown.nii.gz"), extract_tree(image))


def test_every_name_that_we_write_is_read_as_airway(tmp_path):
    mask = read_mask(sitk.GetImageFromArray(np.ones((2, 2, len(VALUES)), "u1")))
    segments = [Segment(value, describe(code), (0, 0, 0)) for code, value in VALUES.items()]
    write_segmentation(tmp_path / "a.seg.nrrd", mask, np.tile(list(VALUES.values()), 4), segments)
    assert len(read_mask(tmp_path / "a.seg.nrrd")) == len(mask)
