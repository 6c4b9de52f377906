"""From a CT to the tables, by every way in. The CT is synthetic, so its airways and lungs are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree import analyze, load_trees, read_ct, segment_ct
from airwaytree.cli.main import main
from airwaytree.segmentation import segmenter_name
from airwaytree.study import sources
from airwaytree.synthetic import synthetic_ct, synthetic_mask
from Testing.images.dicom_files import IDENTITY, ct_slices, write_slices
from Testing.study.helpers import contents, rows_of


@pytest.fixture(scope="module")
def image():
    return synthetic_ct(spacing=(1.2, 1.2, 2.0))


@pytest.fixture(scope="module")
def found(image):
    return segment_ct(read_ct(image))


@pytest.fixture
def folder(tmp_path, image, found, monkeypatch):
    """The CT as DICOM, beside a thinner series that shows no chest. The CT is segmented once for all tests."""
    whole = read_ct(image)

    def segment_once(ct, progress):
        if not np.array_equal(ct.hu, whole.hu):
            return segment_ct(ct, progress)
        return replace(found, airway=found.airway.with_note(*ct.notes))

    monkeypatch.setattr(sources, "segment_ct", segment_once)
    leg = np.pad(np.zeros((160, 20, 20), "i2"), ((0, 0), (6, 6), (6, 6)), constant_values=-1000)
    write_slices(tmp_path / "scan.1" / "leg", ct_slices(leg, np.diag([-1, -1, 1, 1])))
    return write_slices(tmp_path / "scan.1" / "chest", ct_slices(whole.hu, whole.ijk_to_ras, SeriesNumber=3)).parent


def test_a_dicom_folder_gives_names_lungs_and_its_segmenter(folder, found, out, capsys):
    assert main(["analyze", str(folder), "--out", str(out)]) == 0
    (row,) = rows_of(out / "cohort.csv")
    assert (row["case"], row["segmenter"], row["kernel"]) == ("scan.1", segmenter_name(), "B45f")
    assert int(row["segments_named"]) >= 17
    assert float(row["lung_volume_ml"]) == pytest.approx(found.lung_volume_mm3 / 1000, rel=1e-3)
    assert any(value for column, value in row.items() if column.startswith("airway_to_lung_ratio"))
    assert json.loads((out / "scan.1" / "tree.json").read_text())["made_by"]["segmenter"] == segmenter_name()
    assert analyze(out / "scan.1").scan.segmenter == segmenter_name()
    said = "".join(capsys.readouterr())
    assert "Of 2 CT series, series 3" in said
    texts = [*contents(out).values(), said.encode()]
    assert not any(word.encode() in text for text in texts for word in ("Example", *IDENTITY.values()))

    assert main(["analyze", str(folder), "--out", str(out)]) == 0
    assert "1 up to date" in capsys.readouterr().out


def test_segment_writes_what_analyze_and_fit_would_use(folder, image, tmp_path):
    path = tmp_path / "segmentation.seg.nrrd"
    assert main(["segment", str(folder), "--out", str(path)]) == 0
    (tmp_path / "cases.csv").write_text(f"mask,ct,lung_mask\n,scan.1,\n{path.name},,{path.name}\n")
    of_ct, of_file = load_trees(tmp_path / "cases.csv")
    for tree in (of_file.stored.tree, analyze(image).tree):
        np.testing.assert_allclose(tree.points, of_ct.stored.tree.points, atol=1e-3)
    assert of_ct.ratios == of_file.ratios

    path.write_bytes(b"edited")
    assert main(["segment", str(folder), "--out", str(path)]) == 1
    assert path.read_bytes() == b"edited"


def test_a_users_mask_wins_and_the_ct_gives_its_lungs(image, found, tmp_path):
    mask = synthetic_mask(spacing=0.9)
    analysis = analyze(mask, ct=image)
    assert analysis.extraction.mask.size == mask.GetSize() and analysis.scan.segmenter is None
    assert analysis.lungs.volume_mm3 == pytest.approx(found.lung_volume_mm3, rel=0.02)

    sitk.WriteImage(mask, tmp_path / "mask.nrrd", useCompression=True)
    sitk.WriteImage(image, tmp_path / "ct.nrrd")
    remarks = []
    assert [one.case for one in load_trees(tmp_path, skipped=remarks.append)] == ["mask"]
    assert remarks[0].startswith("Skipped: ct.nrrd is a CT")
