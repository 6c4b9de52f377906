import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree import InputError, Tree
from airwaytree.cli.main import main
from airwaytree.images import read_mask
from airwaytree.labeling.nomenclature import describe
from airwaytree.morphometry.ratios import GENERATIONS_COLUMN, SITES_COLUMN, checked_volume_mm3
from airwaytree.study import airway_to_lung_ratio, analyze, analyze_tree, load_trees, run_study, segmentation_of
from airwaytree.study.checks import things_to_check
from airwaytree.study.summary import bronchus_rows, case_row
from airwaytree.tree import write_tree
from Testing.study.helpers import rows_of, save_mask, save_tree


def binary_tree(generations):
    """Generation g has the diameter 16 * 0.75**g."""
    parents, points, radii = [-1], [np.array([[0, 0, 0], [0, 0, -50.0]])], [[8, 8]]
    for branch in range(1, 2 ** (generations + 1) - 1):
        parent, generation = (branch - 1) // 2, int(np.log2(branch + 1))
        step = np.roll([(-1) ** branch * 45, 0], generation - 1).tolist()
        parents.append(parent)
        points.append(points[parent][1] + np.outer([0, 0.75 ** (generation - 1)], [*step, -35]))
        radii.append([8 * 0.75**generation] * 2)
    return Tree.from_branches(parents, points, radii)


def save_lungs(path):
    """Two boxes with labels of their own, 4,096 mL in all, whose cube root is 160 mm."""
    lungs = np.zeros((44, 44, 44), dtype=np.uint8)
    lungs[2:42, 2:42, 1:21], lungs[2:42, 2:42, 23:43] = 1, 2
    image = sitk.GetImageFromArray(lungs)
    image.SetSpacing((4, 4, 4))
    image.SetOrigin((-88, -88, -200))
    sitk.WriteImage(image, str(path))
    return path


def test_the_ratio_is_the_geometric_mean_to_generation_five_over_the_cube_root():
    # The mean generation of 63 branches is (2 + 8 + 24 + 64 + 160) / 63.
    assert airway_to_lung_ratio(binary_tree(7), 160.0**3) == pytest.approx(16 * 0.75 ** (258 / 63) / 160)


def test_the_ratios_reach_the_table_and_the_fit(tmp_path, out, airways):
    write_tree(tmp_path / "in/whole.json", airways.tree, header={"lung_volume_mm3": 160**3})
    source, lungs = save_mask(tmp_path / "tubes.nrrd", binary_tree(3), 0.7), save_lungs(tmp_path / "lungs.nii.gz")
    assert main(["analyze", str(source), "--lung-mask", str(lungs), "--out", str(tmp_path / "tubes")]) == 0
    assert main(["analyze", str(tmp_path / "in"), "--out", str(out)]) == 0
    (short,), (whole,) = rows_of(tmp_path / "tubes/cohort.csv"), rows_of(out / "cohort.csv")
    assert (float(short["lung_volume_ml"]), short[SITES_COLUMN], short[GENERATIONS_COLUMN]) == (4096, "", "")
    assert "15 of about 63 branches" in short["ratio_not_measured"] and "ratio-not-measured" in short["flags"]
    for (loaded,) in load_trees([out]), load_trees([tmp_path / "in"]):
        assert loaded.airway_to_lung_ratio == pytest.approx(float(whole[GENERATIONS_COLUMN]), rel=1e-3)
        assert loaded.ratios.named_sites == pytest.approx(float(whole[SITES_COLUMN]), rel=1e-3)


@pytest.mark.parametrize("fault", ["one lung", "header lost", "inverted"])
def test_lungs_that_are_not_this_trees_are_refused(tmp_path, fault):
    tree, image = binary_tree(3), sitk.ReadImage(save_lungs(tmp_path / "lungs.nrrd"))
    assert checked_volume_mm3(read_mask(image, "1-"), tree) == pytest.approx(160**3)
    wrong = {"one lung": image == 1, "header lost": image + 0, "inverted": image == 0}[fault]
    if fault == "header lost":
        wrong.SetOrigin((0, 0, 0))
    with pytest.raises(InputError, match="of the airways end in"):
        checked_volume_mm3(read_mask(wrong, "1-"), tree)


def test_an_airway_mask_given_as_the_lungs_is_refused(out, mask, capsys):
    assert main(["analyze", str(mask), "--lung-mask", str(mask), "--out", str(out)]) == 1
    assert "lung mask" in capsys.readouterr().err


def test_counts_and_diameters_match_the_synthetic_truth(analysis, airways):
    row, tree, truth = case_row(analysis), airways.tree, airways.columns
    assert (row["total_airway_count"], row["segments_named"]) == (len(tree), 18)
    assert [row[f"count_generation_{g}"] for g in range(3)] == [1, 2, 4]
    assert sum(value for key, value in row.items() if key.startswith("count_generation")) == len(tree)
    assert all(row[f"count_{lobe}"] == count for lobe, count in Counter(truth["lobe"]).items() if lobe)
    assert (row["diameter_Trachea_mm"], row["diameter_RB6_mm"]) == pytest.approx((15.6, 4.4), abs=0.02)
    assert sum(value for key, value in row.items() if key.endswith("_share")) == pytest.approx(1, abs=1e-3)


def test_a_tree_cut_short_says_which_segments_it_cannot_show(analysis, airways):
    assert "segments-not" not in case_row(analysis)["flags"]
    cut = analyze_tree(airways.tree.simplified(np.array(airways.columns["lobe"]) != "RML")[0])
    assert case_row(cut)["segments_named"] == 16
    assert any("RB4, RB5" in note.message for note in things_to_check(cut))


def test_leaks_and_unforked_joints_are_not_counted():
    tree = binary_tree(2)
    row = case_row(analyze_tree(replace(tree, leaked=np.arange(7) == 6)))
    assert (row["total_airway_count"], row["terminal_count"]) == (5, 3)


def test_repeated_scans_get_a_reproducibility_by_subject_and_by_group(tmp_path, out, trees):
    for seed, tree in enumerate(trees[:2]):
        save_tree(tmp_path / f"{seed}a.json", tree)
        save_tree(tmp_path / f"{seed}b.json", replace(tree, points=tree.points + np.array([30, -8, 100])))
    lines = ["0a.json,p,1,well", "0b.json,p,2,well", "1a.json,q,1,ill", "1b.json,q,2,ill"]
    (tmp_path / "m.csv").write_text("\n".join(["mask,subject,visit,group", *lines]))
    run_study([tmp_path / "m.csv"], out)
    overall = [row for row in rows_of(out / "reproducibility.csv") if row["bronchus"] == "segments"]
    assert [(row["scope"], row["group"], row["subjects"], row["reproducibility_percent"]) for row in overall] == [
        ("subject", "well", "1", "100"),
        ("subject", "ill", "1", "100"),
        ("group", "ill", "1", "100"),
        ("group", "well", "1", "100"),
        ("study", "", "2", "100"),
    ]
    first = (out / "reproducibility.csv").read_bytes()
    (out / "reproducibility.csv").unlink()
    run_study([tmp_path / "m.csv"], out)
    assert (out / "reproducibility.csv").read_bytes() == first
    rb6 = [row for row in rows_of(out / "bronchi.csv") if row["bronchus"] == "RB6"]
    assert [(row["subject"], row["visit"]) for row in rb6] == [("p", "1"), ("p", "2"), ("q", "1"), ("q", "2")]
    assert rb6[0]["diameter_mm"] == rb6[1]["diameter_mm"] != ""


def test_voxels_take_the_name_of_the_true_bronchus_that_they_lie_in(mask, airways):
    analysis = analyze(mask)
    values, segments = segmentation_of(analysis)
    image, names = analysis.extraction.mask.to_image(values), {segment.value: segment.name for segment in segments}
    for code in ("Trachea", "RMB", "LMB", "RB1", "RB4", "LB5", "LB6"):
        r, a, s = airways.tree.points_at([0.7])[airways.columns["name"].index(code), 0]
        assert names[image[image.TransformPhysicalPointToIndex((-r, -a, s))]] == describe(code)
    assert set(values.tolist()) == set(names)


def test_every_column_is_documented(analysis):
    manual = (Path(__file__).parents[2] / "docs" / "outputs.md").read_text(encoding="utf-8")
    patterns = [re.sub(r"<\w+>", ".+", text) for text in re.findall(r"`([\w<>]+)`", manual)]
    columns = [
        *case_row(analysis),
        *bronchus_rows(analysis)[0],
        *analysis.branch_table(),
        *analysis.bifurcation_table(),
    ]
    assert [column for column in columns if not any(re.fullmatch(p, column) for p in patterns)] == []


def test_the_tables_have_their_columns_when_every_case_fails(inputs, tmp_path):
    assert run_study([inputs / "lost.json"], tmp_path / "bad").failed
    run_study([inputs / "a.json"], tmp_path / "good")
    for table in ("cohort.csv", "bronchi.csv"):
        bad, good = ((tmp_path / out / table).read_text().splitlines()[0] for out in ("bad", "good"))
        assert bad == good
