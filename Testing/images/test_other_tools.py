"""Masks as other programs save them. nibabel, highdicom and SimpleITK write the files, and say what is in them."""

import bz2
import gzip
import json
import re
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from airwaytree import InputError, extract_tree
from airwaytree.centerline import extract
from airwaytree.images import Segment, read_lungs, read_mask, write_masks, write_nifti, write_segmentation
from airwaytree.study import analyze
from airwaytree.study.summary import case_row
from Testing.centerline.phantoms import random_tubes, voxelise
from Testing.images.dicom_files import ct_slices, write_seg

ARRAY = np.random.default_rng(0).integers(0, 2, (5, 6, 7), dtype="u1")  # [k, j, i]
TILTED = np.array([[-0.6, 0, 0, 10], [0, -0.7, 0.2, 20], [0, 0, 0.8, -30], [0, 0, 0, 1]])
SQUARE = np.array([[-0.6, 0, 0, 10], [0, -0.7, 0, 20], [0, 0, 0.8, -30], [0, 0, 0, 1]])


def assert_reads(path, matrix, flags=(), array=ARRAY):
    mask = read_mask(path)
    np.testing.assert_array_equal(mask.voxels, np.flatnonzero(array))
    np.testing.assert_allclose(mask.ijk_to_ras, matrix, atol=1e-4)
    assert [note.flag for note in mask.notes] == list(flags)


def nifti(path, sform=None, qform=None, kind=nibabel.Nifti1Image, array=ARRAY, codes=(1, 1), extension=None, unit=None):
    image = kind(array.T, None)
    image.header.set_qform(qform, codes[1] if qform is not None else 0)
    image.header.set_sform(sform, codes[0] if sform is not None else 0)
    image.header.set_xyzt_units(unit)
    if extension:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, extension.encode()))
    image.to_filename(path)
    return path


def nrrd(path, *lines, data=None):
    header = ["NRRD0004", "type: uint8", "dimension: 3", "sizes: 7 6 5", *lines, *["encoding: raw"] * (data is None)]
    path.write_bytes("\n".join([*header, "", ""]).encode() + (ARRAY.tobytes() if data is None else data))
    return path


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.Nifti1Image, "a.nii"),
        (nibabel.Nifti2Image, "a.nii.gz"),
        (nibabel.Nifti1Pair, "a.hdr"),
        (nibabel.Nifti2Pair, "a.img.gz"),
    ],
)
def test_nifti_geometry_is_nibabels(tmp_path, kind, name):
    for seed in range(6):
        matrix = TILTED.copy()
        matrix[:3, :3] = Rotation.random(random_state=seed).as_matrix() * [0.5, 0.6, (-1) ** seed]
        assert_reads(nifti(tmp_path / name, qform=matrix, kind=kind), matrix)
    assert_reads(nifti(tmp_path / name, TILTED, kind=kind), TILTED)  # pixdim is left at 1
    assert_reads(nifti(tmp_path / name, TILTED, TILTED, kind, codes=(2, 1)), TILTED)  # the qform cannot tilt


def test_nifti_with_two_geometries(tmp_path):
    path, in_atlas = tmp_path / "a.nii", np.diag([2.0, 2, 2, 1]) @ SQUARE
    assert_reads(nifti(path, in_atlas, SQUARE, codes=(4, 1)), SQUARE)
    assert_reads(nifti(path, SQUARE, np.eye(4), codes=(2, 1)), SQUARE)
    assert_reads(nifti(path, SQUARE, np.diag([-1, 1, 1, 1]) @ SQUARE), SQUARE, ["orientation-missing"])
    assert_reads(nifti(path, np.diag([1000, 1000, 1000, 1]) @ SQUARE, unit="micron"), SQUARE)


def test_analyze_format_has_no_orientation(tmp_path):
    nibabel.AnalyzeImage(ARRAY.T, np.diag([0.5, 0.5, 2, 1])).to_filename(tmp_path / "a.hdr")
    assert_reads(tmp_path / "a.hdr", np.diag([-0.5, -0.5, 2, 1]), ["orientation-missing"])
    (tmp_path / "a.img").unlink()
    with pytest.raises(InputError, match=r"a\.hdr cannot be read: .*a\.img"):
        read_mask(tmp_path / "a.hdr")


@pytest.mark.parametrize(
    ("space", "signs", "unit", "scale"),
    [("left-anterior-superior", (-1, 1, 1), "mm", 1), ("RAS", (1, 1, 1), "cm", 0.1), ("LPS", (-1, -1, 1), "um", 1000)],
)
def test_nrrd_spaces_and_units(tmp_path, space, signs, unit, scale):
    *axes, origin = (f"({x}, {y}, {z})" for x, y, z in TILTED[:3].T * signs * scale)
    lines = [f"space: {space}", f"space directions: {' '.join(axes)}", f"space origin: {origin}"]
    assert_reads(nrrd(tmp_path / "a.nrrd", *lines, "space units: " + f'"{unit}" ' * 3), TILTED)
    assert_reads(nrrd(tmp_path / "a.nrrd", "spacings: 1 2 3"), np.diag([-1, -2, 3, 1]), ["orientation-missing"])


@pytest.mark.parametrize(
    ("lines", "data"),
    [
        (["encoding: bzip2"], bz2.compress(ARRAY.tobytes())),
        (["encoding: gz"], gzip.compress(ARRAY.tobytes()[:50]) + gzip.compress(ARRAY.tobytes()[50:]) + b"\n"),
        (["encoding: gzip", "line skip: 1", "byte skip: 2"], b"line\n" + gzip.compress(b"ab" + ARRAY.tobytes())),
        (["encoding: raw", "byte skip: -1"], b"another header" + ARRAY.tobytes()),
    ],
    ids=["bzip2", "two members", "skips", "at the end"],
)
def test_nrrd_encodings(tmp_path, lines, data):
    mask = read_mask(nrrd(tmp_path / "a.nrrd", "spacings: 1 2 3", *lines, data=data))
    np.testing.assert_array_equal(mask.voxels, np.flatnonzero(ARRAY))


def test_compressed_metaimage_without_its_size(tmp_path):
    header = (
        "ObjectType = Image\nNDims = 3\nCompressedData = True\nBinaryDataByteOrderMSB = True\nOffset = -10 -20 -30\n"
        "TransformMatrix = 1 0 0 0 1 0 0 0 1\nElementSpacing = 0.6 0.7 0.8\nDimSize = 7 6 5\nElementType = MET_FLOAT\n"
        "ElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + zlib.compress(ARRAY.astype(">f4").tobytes()))
    assert_reads(tmp_path / "a.mha", SQUARE)


def test_a_file_that_states_no_voxel_size_is_not_measured(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(ARRAY), tmp_path / "stack.tif")
    np.save(tmp_path / "a.npy", ARRAY)
    (tmp_path / "a.mha").write_bytes(
        b"DimSize = 7 6 5\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n" + bytes(210)
    )
    nifti(tmp_path / "bare.nii"), nifti(tmp_path / "eye.nii", np.eye(4)), nrrd(tmp_path / "a.nrrd")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=rf"^{re.escape(path.name)} .*voxel size.*CopyInformation"):
            extract_tree(path)


def test_a_missing_orientation_is_still_missing_in_our_labels(tmp_path):
    mask, path = read_mask(nrrd(tmp_path / "a.nrrd", "spacings: 1 2 3")), tmp_path / "labels.seg.nrrd"
    write_segmentation(path, mask, np.ones(len(mask), int), [Segment(1, "Trachea", (1, 0, 0))])
    assert read_mask(path).notes == read_mask(sitk.ReadImage(path)).notes == mask.notes


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "wall": 1, "airway": 2},
        {"0": "background", "1": "wall", "2": "airway"},
        {"background": 0, "whole": [1, 2], "wall": [1], "airway": "2"},
        None,
    ],
)
def test_names_of_labels_choose_the_airway(tmp_path, labels):
    entries = "".join(
        f'<Label Key="{n}" Red="1"><![CDATA[lung_airways{s}]]></Label>' for n, s in ((1, "_wall"), (2, ""))
    )
    (tmp_path / "labelsTr").mkdir()
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    table = None if labels else f"<CaretExtension><LabelTable>{entries}</LabelTable></CaretExtension>"
    path = nifti(tmp_path / "labelsTr" / "a.nii.gz", SQUARE, array=ARRAY + 1, extension=table)
    assert_reads(path, SQUARE, ["segment-chosen"])
    assert len(read_mask(path, "1")) == (ARRAY == 0).sum()
    assert_reads(nifti(path, SQUARE, array=ARRAY * 255, extension=table), SQUARE)  # the names are not of this mask


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_seg(tmp_path, kind):
    labels = np.zeros((9, 6, 7), dtype="u1")
    labels[1:3], labels[4:6], labels[2:8, 0, 0] = 2 * ARRAY[:2], 2 * ARRAY[3:], 1
    slices = ct_slices(np.zeros(labels.shape), TILTED)
    path = write_seg(tmp_path / "IM0001", labels, slices, ["nodule", "Airway"], kind)
    for chosen, value in ((None, 2), ("nodule", 1)):
        mask = read_mask(path, chosen)
        found = mask.ijk_to_ras[:3, :3] @ mask.ijk + mask.ijk_to_ras[:3, 3:]
        expected = TILTED[:3, :3] @ np.argwhere(labels == value).T[::-1] + TILTED[:3, 3:]
        assert sorted(map(tuple, found.T.round(3))) == sorted(map(tuple, expected.T.round(3)))
        assert mask.volume_mm3 == pytest.approx((labels == value).sum() * 0.6 * 0.7 * 0.8)


def test_a_hollow_mask_is_the_solid_one():
    image = voxelise(random_tubes(0, 2, radius=4), (0.6, 0.6, 0.6))
    solid = sitk.GetArrayFromImage(image)
    hollow = sitk.GetImageFromArray(solid & ~ndimage.binary_erosion(solid))
    hollow.CopyInformation(image)
    filled, expected = extract(read_mask(hollow)), extract(read_mask(image))
    np.testing.assert_array_equal(filled.mask.voxels, expected.mask.voxels)
    np.testing.assert_array_equal(filled.tree.sections, expected.tree.sections)


def test_shapes_that_are_no_airways_are_refused():
    rng = np.random.default_rng(0)
    tubes = sitk.GetArrayFromImage(voxelise(random_tubes(0, 2, radius=3), (1, 1, 1)))
    noise = [rng.random((40, 40, 40)) < share for share in (0.01, 0.1, 0.5)]
    clouds = ndimage.gaussian_filter(rng.normal(size=(50, 50, 50)), 2) > 0.05
    blocks = [np.ones((20, 20, 20)), np.pad(np.ones((8, 30, 60)), 3)]
    for array in (*noise, np.pad(noise[0], 3), clouds, *blocks, tubes == 0):
        with pytest.raises(InputError, match="no airway tree"):
            extract_tree(sitk.GetImageFromArray(array.astype("u1")))


def test_what_we_write_is_read_by_others(tmp_path):
    image = sitk.Flip(sitk.PermuteAxes(sitk.GetImageFromArray(ARRAY * np.int16(3)), (1, 2, 0)), (True, False, False))
    image.SetSpacing((0.5, 0.6, 0.7))
    mask = read_mask(image)
    write_nifti(tmp_path / "气道.nii.gz", image)
    written = nibabel.load(tmp_path / "气道.nii.gz")
    np.testing.assert_array_equal(written.get_fdata().T, sitk.GetArrayFromImage(image))
    np.testing.assert_allclose([written.get_sform(), written.get_qform()], [mask.ijk_to_ras] * 2, atol=1e-5)

    parts = [mask.with_runs(mask.starts[n::2], mask.stops[n::2]) for n in range(2)]
    for path in (tmp_path / "a.seg.nrrd", tmp_path / "a.nii.gz"):
        write_masks(path, {Segment(1, "airway", (1, 1, 1)): parts[0], Segment(2, "left lung", (1, 1, 1)): parts[1]})
        values = sitk.GetArrayFromImage(sitk.ReadImage(path))
        np.testing.assert_array_equal(np.flatnonzero(values == 2), parts[1].voxels)
        assert [len(read_mask(path)), len(read_lungs(path))] == list(map(len, parts))
    assert b"left lung" in nibabel.load(path).header.extensions[0].content


@pytest.mark.parametrize(
    ("names", "branches", "diameter_mm", "volume_ml"),
    [
        ("airway-and-nodule.dcm skewed.nii.gz label-table.nii.gz nnunet/case.nii.gz hollow.nii.gz", 225, 16.2, 51.3),
        ("sform-only.nii.gz las.nrrd tilt.nii.gz tilt.nrrd", 334, 15.6, 49.4),
    ],
)
def test_real_files(real_data, names, branches, diameter_mm, volume_ml):
    for name in names.split():
        row = case_row(analyze(real_data / "other-tools" / name))
        found = [row[key] for key in ("total_airway_count", "diameter_Trachea_mm", "lumen_volume_ml", "segments_named")]
        assert found == pytest.approx([branches, diameter_mm, volume_ml, 18], rel=0.03), name


@pytest.mark.parametrize("name", ["Leak", "Not airway", "non_airway", "Left out of the tree"])
def test_what_a_user_set_apart_is_not_taken_for_ours(tmp_path, name):
    mask, path = read_mask(sitk.GetImageFromArray(ARRAY)), tmp_path / "a.seg.nrrd"
    values = np.arange(len(mask)) % 2 + 1
    write_segmentation(path, mask, values, [Segment(1, "airway", (1, 1, 1)), Segment(2, name, (1, 1, 1))])
    assert len(read_mask(path)) == (values == 1).sum()
