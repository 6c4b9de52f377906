"""Whole scans. The network was trained on neither the synthetic airways nor their CT."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree

from airwaytree import InputError
from airwaytree.centerline.extraction import extract
from airwaytree.growth.sample_ct import synthetic_chest
from airwaytree.images import read_ct, read_mask
from airwaytree.segmentation import segment_ct, segment_lungs, segmenter_name
from airwaytree.segmentation.network import read_network
from airwaytree.synthetic import synthetic_airways, synthetic_mask

SPACING = (0.9, 0.9, 1.5)


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(spacing=SPACING)


@pytest.fixture(scope="module")
def ct(chest):
    return read_ct(chest.ct)


@pytest.fixture(scope="module")
def truth():
    return synthetic_airways()


@pytest.fixture(scope="module")
def airway():
    return read_mask(synthetic_mask(spacing=1.1))


@pytest.fixture(scope="module")
def segmented(ct):
    return segment_ct(ct)


def points_of(mask):
    return mask.ijk.T @ mask.ijk_to_ras[:3, :3].T + mask.ijk_to_ras[:3, 3]


def from_point(ct, point):
    """Each voxel's offsets from an RAS point, as three arrays that broadcast."""
    k, j, i = np.indices(ct.hu.shape, np.float32, sparse=True)
    return [n * ct.ijk_to_ras[axis, axis] + ct.ijk_to_ras[axis, 3] - point[axis] for axis, n in enumerate((i, j, k))]


def ball(ct, point, radius):
    return sum((offset**2).astype(np.float32) for offset in from_point(ct, point)) < radius**2


def check_tree(mask, tree, found):
    assert mask.contains(tree.points).mean() > found
    apart, nearest = KDTree(tree.points).query(points_of(mask))
    assert (apart > tree.radii[nearest] + 2).mean() < 0.01


def flags(notes):
    return {note.flag for note in notes}


def test_the_lumen_is_found_and_little_else(segmented, truth):
    check_tree(segmented.airway, truth.tree, 0.95)
    assert segmented.notes == ()
    assert segmented.segmenter == segmenter_name()


def test_the_central_airways_have_their_true_width(segmented, truth):
    tree = extract(segmented.airway).tree
    for name in ("Trachea", "LMB", "BI"):
        span = truth.tree.span(truth.columns["name"].index(name))
        middle = (span.start + span.stop) // 2
        nearest = KDTree(tree.points).query(truth.tree.points[middle])[1]
        assert tree.sections[nearest, 0] == pytest.approx(2 * truth.tree.radii[middle], rel=0.05)


def test_each_lung_is_on_its_side_and_apart_from_the_rest(segmented, chest, truth):
    lungs = segmented.lungs.mask
    assert 2 * chest.lungs.ravel()[lungs.voxels].sum() / (len(lungs) + chest.lungs.sum()) > 0.98
    assert len(lungs) == len(segmented.right_lung) + len(segmented.left_lung)
    assert not lungs.contains(points_of(segmented.airway)).any()
    assert segmented.right_lung.contains(np.array([[100, 0, -20], [-100, 0, -20]])).tolist() == [True, False]
    assert 4e6 < segmented.lung_volume_mm3 < 7e6


def test_a_noisy_cropped_scan_with_a_plug_and_a_bulla_in_another_order_of_axes(ct, truth):
    tree, hu = truth.tree, ct.hu + np.random.default_rng(0).integers(-120, 120, ct.hu.shape, np.int16)
    plug = tree.points_at(np.array([0.5]))[truth.columns["name"].index("LMB"), 0]
    hu[ball(ct, plug, 8) & (np.abs(from_point(ct, plug)[0]) < 4)] = 30
    bulla = tree.ends[np.argmax(tree.ends[:, 1])] + [0, 8, 0]
    hu[ball(ct, bulla, 14)] = -1000
    right, front, _ = from_point(ct, (0, 8, 0))
    hu[:, (np.hypot(right, front) > 118)[0]] = -3024
    matrix = ct.ijk_to_ras[:, [2, 0, 1, 3]] @ np.diag([-1, 1, 1, 1])
    matrix[:3, 3] += ct.ijk_to_ras[:3, 2] * (len(hu) - 1)
    reports = []
    result = segment_ct(replace(ct, hu=hu[::-1].transpose(1, 2, 0), ijk_to_ras=matrix), lambda *r: reports.append(r))

    check_tree(result.airway, tree, 0.85)
    assert flags(result.notes) == {"plug-crossed", "lungs-cut-off"}
    assert result.airway.notes == result.notes
    assert result.lung_volume_mm3 is None
    assert result.left_lung.contains(np.array([[-100, 0, -20]])).all()
    assert extract(result.airway).tree.ends[:, 0].min() < -80
    assert [done for done, _, _ in reports] == sorted(done for done, _, _ in reports)


def test_consolidation_that_reaches_the_pleura_is_flagged_and_mostly_kept(ct, chest, airway):
    airless = ball(ct, (82, 0, -85), 50) & chest.lungs
    lungs, notes = segment_lungs(replace(ct, hu=np.where(airless, 20, ct.hu)), airway)
    assert airless.ravel()[lungs.parts[0].voxels].sum() > 0.5 * airless.sum()
    assert flags(notes) == {"lungs-dense"}


def test_a_missing_lung_is_empty(ct, chest, airway):
    lungs, notes = segment_lungs(replace(ct, hu=np.where(from_point(ct, (0, 0, 0))[0] < -12, 20, ct.hu)), airway)
    assert len(lungs.parts[0]) > 0.45 * chest.lungs.sum()
    assert len(lungs.parts[1]) < 0.03 * chest.lungs.sum()
    assert "lung-missing" in flags(notes)


def test_a_child_has_the_same_lungs_in_small(ct, airway, segmented):
    third = np.diag([1 / 3, 1 / 3, 1 / 3, 1])
    lungs, _ = segment_lungs(*(replace(one, ijk_to_ras=third @ one.ijk_to_ras) for one in (ct, airway)))
    assert lungs.volume_mm3 == pytest.approx(segmented.lung_volume_mm3 / 27, rel=0.02)


def test_a_body_with_gas_and_no_lungs_is_refused(ct, chest):
    hu = np.where(chest.lungs, 30, ct.hu).astype(np.int16)[:100]
    hu[ball(ct, (60, 0, -100), 30)[:100]] = -1000
    with pytest.raises(InputError, match="no lungs"):
        segment_ct(replace(ct, hu=hu))


def test_the_bases_of_the_lungs_alone_are_refused(ct):
    with pytest.raises(InputError, match="no trachea or main bronchus"):
        segment_ct(replace(ct, hu=ct.hu[:48]))


def test_real_lungs_match_their_annotation(real_data):
    ct = read_ct(real_data / "ct" / "lidc-0009.nii.gz")
    lungs, notes = segment_lungs(ct, read_mask(real_data / "ct" / "lidc-0009-airway.nii.gz"))
    lobes = sitk.GetArrayFromImage(sitk.ReadImage(real_data / "with-lobes" / "luna-16.nrrd")).ravel()
    for lung, (first, last) in zip(lungs.parts, [(4, 6), (7, 8)], strict=True):
        own = (first <= lobes) & (lobes <= last)
        assert 2 * own[lung.voxels].sum() / (len(lung) + own.sum()) > 0.97
    assert notes == ()


def test_training_writes_weights_that_can_be_applied(tmp_path, chest):
    pytest.importorskip("torch")
    from airwaytree.segmentation.training.__main__ import main

    sitk.WriteImage(chest.ct[:, :, 100:], tmp_path / "ct.nrrd")
    sitk.WriteImage(synthetic_mask(spacing=1.5)[:, :, 90:], tmp_path / "mask.nrrd")
    ct, mask, out = (str(tmp_path / name) for name in ("ct.nrrd", "mask.nrrd", "out"))
    main(["--masks", mask, "--scan", ct, mask, "--steps", "1", "1", "--out", out])
    network = read_network(tmp_path / "out" / "segmenter.npz")
    assert np.isfinite(network(np.zeros((32, 32, 32), np.float32))).all()
    assert network.digest != read_network().digest
