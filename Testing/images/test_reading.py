import gzip
import os
import struct
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from airwaytree.centerline import extract_tree
from airwaytree.errors import InputError
from airwaytree.images import NotAMaskError, Segment, input_files, read_mask, write_segmentation
from Testing.centerline.phantoms import random_tubes, voxelise
from Testing.fuzzing import read_or_refuse

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]
TYPES = ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "f4", "f8"]
NHDR = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 3\nspacings: 1 1 2\nencoding: raw\n"
MHD = "NDims = 3\nDimSize = 2 2 3\nElementSpacing = 1 1 2\nElementType = MET_UCHAR\n"
LAYERED = Path(__file__).parent / "data" / "layered.seg.nrrd"


@pytest.fixture(scope="module")
def image():
    return voxelise(random_tubes(0, 3, radius=3, aligned=True), (0.703125, 0.703125, 0.8), shift=(0.5, 0.5, 0))


def like(image, array):
    result = sitk.GetImageFromArray(array)
    result.CopyInformation(image)
    return result


def saved(image, path):
    sitk.WriteImage(image, path, useCompression=path.suffix != ".nii")
    return path


@pytest.mark.parametrize("tilt", [(0, 0, 0), (12, -20, 45)])
def test_every_axis_order_format_and_type_gives_the_same_tree(image, tmp_path, tilt):
    image = sitk.Image(image)
    image.SetDirection(Rotation.from_euler("xyz", tilt, degrees=True).as_matrix().ravel().tolist())
    expected = extract_tree(image)
    for number, (order, flips) in enumerate(product(permutations(range(3)), product((False, True), repeat=3))):
        turned = sitk.Flip(sitk.PermuteAxes(image, order), flips)
        turned = like(turned, sitk.GetArrayFromImage(turned).astype(TYPES[number % 9]) * (1, 127)[number % 2])
        tree = extract_tree(saved(turned, tmp_path / f"bronchiën 气道 {number}{SUFFIXES[number % 7 % 6]}"))
        np.testing.assert_array_equal(tree.parents, expected.parents)
        np.testing.assert_allclose(tree.points, expected.points, atol=0.001, rtol=0)


@pytest.mark.parametrize(("top", "dtype"), [(1, "f4"), (255, "f4"), (255, "u1"), (100, "u1")])
def test_a_blurred_mask_is_cut_at_half(image, top, dtype):
    blurred = (ndimage.uniform_filter(sitk.GetArrayFromImage(image) * 1.0, 3) * top).astype(dtype)
    np.testing.assert_array_equal(read_mask(like(image, blurred)).voxels, np.flatnonzero(blurred >= top / 2))


def test_scaled_and_big_endian_nifti(image, tmp_path):
    content = bytearray(saved(like(image, sitk.GetArrayFromImage(image) * 200 + 10), tmp_path / "a.nii").read_bytes())
    struct.pack_into("<2f", content, 112, 0.005, -0.05)
    (tmp_path / "scaled.nii").write_bytes(content)
    content = saved(sitk.Cast(image, sitk.sitkInt16), tmp_path / "a.nii").read_bytes()
    layout = "i10s18sihcc8h3f4h8f3fh2c4f2i80s24s2h18f16s4s"
    header = struct.pack(">" + layout, *struct.unpack_from("<" + layout, content))
    (tmp_path / "big.nii").write_bytes(header + bytes(4) + np.frombuffer(content[352:], "<i2").astype(">i2").tobytes())
    for name in ("scaled.nii", "big.nii"):
        np.testing.assert_array_equal(read_mask(tmp_path / name).voxels, read_mask(image).voxels)


def test_a_nifti_without_orientation_says_so(image, tmp_path):
    content = bytearray(saved(image, tmp_path / "a.nii").read_bytes())
    content[252:256] = bytes(4)
    (tmp_path / "a.nii").write_bytes(content)
    assert "orientation-missing" in [note.flag for note in extract_tree(tmp_path / "a.nii").notes]


def test_choosing_labels():
    array = np.zeros((4, 4, 8), dtype=np.uint16)
    array[1, 1, :6] = 1, 2, 3, 7, 512, 520
    image = sitk.GetImageFromArray(array)
    assert [len(read_mask(image, labels)) for labels in ("2", "2-5, 7", "512-", "1-")] == [1, 3, 2, 6]
    for labels, message in [(None, r"several labels \(1, 2, 3, 7"), ("9", "no label 9"), ("airway", "no named")]:
        with pytest.raises(InputError, match=message):
            read_mask(image, labels)


def test_labels_that_make_up_one_tree_are_joined():
    image = voxelise(random_tubes(2, 4, radius=3), (0.7, 0.7, 0.7))
    array = sitk.GetArrayFromImage(image)
    named = array * (1 + np.arange(len(array)) // 10)[:, None, None]
    assert len(read_mask(like(image, named))) == array.sum()


def test_a_layered_segmentation():
    assert [len(read_mask(LAYERED, labels)) for labels in (None, "AORTA", "2", "aorta, Airways")] == [3, 4, 2, 5]
    with pytest.raises(InputError, match=r"no segment 'airwy'\. Its segments are: aorta, airway wall, Airways"):
        read_mask(LAYERED, "airwy")
    with pytest.raises(InputError, match="value of several"):
        read_mask(LAYERED, "1")


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        (np.zeros((5, 5, 5), "u1"), InputError, "empty"),
        (np.full((5, 5, 5), np.nan), InputError, "empty"),
        (np.ones((9, 9), "u1"), NotAMaskError, "2D"),
        (np.ones((1, 9, 9), "u1"), NotAMaskError, "2D"),
        (np.ones((5, 5, 5, 3), "u1"), NotAMaskError, "several values"),
        (np.random.default_rng(0).integers(-1000, 400, (20, 20, 20), "i2"), NotAMaskError, "like a CT"),
        (np.random.default_rng(0).integers(0, 255, (20, 20, 20), "u1"), NotAMaskError, "like a CT"),
        (np.pad(np.ones((1, 1, 1), "u1"), 2), InputError, "specks"),
    ],
)
def test_refusals(tmp_path, array, error, message):
    with pytest.raises(error, match=rf"^case\.nrrd .*{message}"):
        extract_tree(saved(sitk.GetImageFromArray(array), tmp_path / "case.nrrd"))


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n0")
    with pytest.raises(InputError, match="limit"):
        read_mask(tmp_path / "a.nrrd")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("share", [0.5, 0.97])
def test_a_truncated_file_is_refused(image, tmp_path, suffix, compressed, share, capfd):
    path = tmp_path / f"case{suffix}"
    sitk.WriteImage(image, path, compressed)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"^case.*truncated"):
        read_mask(path)
    os.write(2, b"ours")
    assert capfd.readouterr() == ("", "ours")


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.mha", "a.mha"), ("a.mhd", "a.zraw"), ("a.nrrd", "a.nrrd"), ("a.nhdr", "a.raw.gz"), ("a.nii.gz", "a.nii.gz")],
)
def test_a_compressed_file_that_is_damaged_inside_is_refused(image, tmp_path, name, data):
    path = saved(image, tmp_path / name)
    content = (tmp_path / data).read_bytes()
    for place in range(len(content) - 200, len(content) - 20, 9):
        (tmp_path / data).write_bytes(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
        with pytest.raises(InputError, match=rf"^{name} .*damaged"):
            read_mask(path)


def test_fuzzed_headers_give_a_mask_or_a_refusal(tmp_path):
    rng = np.random.default_rng(0)
    nifti = saved(sitk.GetImageFromArray(np.ones((4, 4, 4), "u1")), tmp_path / "a.nii").read_bytes()
    layered = LAYERED.read_bytes()
    opened = 0
    for name, content, low, high in [("a.nii", nifti, 0, 348), ("a.seg.nrrd", layered, layered.index(b"Seg"), 560)]:
        for _ in range(250):
            damaged = np.frombuffer(content, "u1").copy()
            damaged[rng.integers(low, high, 3)] = rng.choice([*b"0129-_ \n", 0, 1, 127, 255], 3)
            (tmp_path / name).write_bytes(damaged.tobytes())
            opened += bool(read_or_refuse(read_mask, tmp_path / name))
    assert opened > 100


@pytest.mark.parametrize("most", [3, 300])
def test_a_written_segmentation_is_on_the_inputs_grid(image, tmp_path, most):
    image = sitk.ConstantPad(sitk.PermuteAxes(image, (2, 0, 1)), (0, 40, 90), (3, 0, 0))
    mask, path = read_mask(image), tmp_path / "labels.seg.nrrd"
    values = np.arange(len(mask)) % most + 1
    write_segmentation(path, mask, values, [Segment(1, "one\nline é", (1, 0, 0)), Segment(2, "two", (0, 1, 0))])
    expected = sitk.GetArrayFromImage(image).astype(int)
    expected[expected > 0] = values
    for written in (sitk.ReadImage(path), mask.to_image(values)):
        np.testing.assert_array_equal(sitk.GetArrayFromImage(written), expected)
        for part in ("GetOrigin", "GetSpacing", "GetDirection"):
            np.testing.assert_allclose(getattr(written, part)(), getattr(image, part)(), atol=1e-12)
    assert len(gzip.decompress(path.read_bytes().split(b"\n\n", 1)[1])) == expected.size * (1 + (most > 255))
    assert len(read_mask(path, "one line é")) == np.count_nonzero(values == 1)


def test_a_mask_saved_without_its_header_is_flagged(image):
    bare = sitk.GetImageFromArray(sitk.GetArrayFromImage(image))
    assert [[note.flag for note in read_mask(one).notes] for one in (image, bare)] == [[], ["geometry-missing"]]


def test_a_networks_scores_are_not_taken_for_labels(image):
    scores = 7 * ndimage.gaussian_filter(sitk.GetArrayFromImage(image).astype("f4"), 1) - 3
    scores[scores < -2.9] = 0
    with pytest.raises(InputError, match="Threshold it"):
        read_mask(like(image, scores))


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", NHDR + "data file: s%02d.raw 0 2 1 2\n"),
        ("a.nhdr", NHDR + "data file: LIST\n{names}"),
        ("a.mhd", MHD + "ElementDataFile = s%02d.raw 0 2 1\n"),
        ("a.mhd", MHD + "ElementDataFile = LIST 2D\n{names}"),
    ],
)
def test_the_slices_of_a_detached_header_are_its_input_files(tmp_path, name, header):
    slices = [tmp_path / f"s{number:02}.raw" for number in range(4)]
    for path in slices:
        path.write_bytes(b"\1\0\0\0")
    (tmp_path / name).write_text(header.format(names="s00.raw\ns01.raw\ns02.raw\n"))
    assert input_files(tmp_path / name) == [tmp_path / name, *slices[:3]]
    assert len(read_mask(tmp_path / name)) == 3


def test_files_beside_an_image_are_its_input_files(image, tmp_path):
    header, voxels, names = tmp_path / "a.hdr", tmp_path / "a.img", tmp_path / "dataset.json"
    sitk.WriteImage(image, header)
    assert (input_files(header), input_files(voxels)) == ([header, voxels], [voxels, header])
    names.write_text("{}")
    assert input_files(header) == [header, voxels, names]
