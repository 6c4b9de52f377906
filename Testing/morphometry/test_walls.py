from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from airwaytree.centerline import extract_tree
from airwaytree.cli.main import main
from airwaytree.images import read_ct
from airwaytree.morphometry import measure_walls
from airwaytree.study import analyze, analyze_tree
from airwaytree.study.summary import bronchus_rows
from airwaytree.tree import Correction, read_stored_tree
from Testing.centerline.phantoms import random_tubes
from Testing.morphometry.scans import SCANNERS, scan, true_branches
from Testing.study.helpers import rows_of


@cache
def soft():
    made = scan(3, SCANNERS["soft"], wall_hu=-80)
    return made, read_ct(made.ct), extract_tree(made.mask)


@pytest.mark.parametrize(("scanner", "wall_hu"), [("sharp and noisy", 60), ("edge-enhancing", -150), ("soft", -150)])
def test_walls_and_lumens_are_found_whatever_the_kernel_and_density(scanner, wall_hu):
    made = scan(21, SCANNERS[scanner], wall_hu, fat_mm=0.4)
    tree = extract_tree(made.mask)
    walls, found, radii = measure_walls(tree, read_ct(made.ct)), true_branches(made.tree, tree), made.tree.radii[::2]
    assert np.abs(walls.thicknesses[found] - made.walls).mean() < 0.05
    assert walls.lumen_areas[found] == pytest.approx(np.pi * radii**2, rel=0.08)
    percents = 100 * (1 - (radii / (radii + made.walls)) ** 2)
    assert walls.wall_area_percents[found] == pytest.approx(percents, abs=4)


def test_pi10_is_that_of_the_true_walls_and_survives_more_blur():
    radii = random_tubes(5, radius=3.2).radii[::2]
    made = scan(5, SCANNERS["medium"], radius=3.2, walls=0.45 * radii)
    tree, ct = extract_tree(made.mask), read_ct(made.ct)
    blurred = replace(ct, hu=ndimage.gaussian_filter(ct.hu.astype(float), 0.5 / ct.spacing[::-1]).astype(np.int16))
    true_area = np.pi * (1.45**2 - 1) * (10 / (2 * np.pi)) ** 2
    for image in (ct, blurred):
        assert measure_walls(tree, image).pi10_mm == pytest.approx(true_area**0.5, rel=0.04)


def test_contours_lie_on_the_true_surfaces_and_leave_out_vessels():
    made, ct, tree = soft()
    walls, measured = measure_walls(tree, ct), []
    for true, branch in enumerate(true_branches(made.tree, tree)):
        section, radius = walls.section(branch), made.tree.radii[2 * true]
        inner, outer = (
            np.array([made.tree.distances_to(point)[0][2 * true] for point in contour])
            for contour in (section.lumen, section.outer)
        )
        assert np.abs(inner - radius).mean() < 0.15 and np.abs(outer - radius - made.walls[true]).mean() < 0.15
        measured.append(section.measured.mean())
    assert 0.6 < np.mean(measured) < 0.95


def test_the_order_of_the_axes_does_not_matter():
    made, ct, tree = soft()
    turned = read_ct(sitk.PermuteAxes(sitk.Flip(made.ct, [True, False, False]), [2, 0, 1]))
    assert measure_walls(tree, turned).thicknesses == pytest.approx(measure_walls(tree, ct).thicknesses, abs=0.01)


def test_thick_slices_give_no_values_even_when_resampled():
    _, ct, tree = soft()
    smeared = ndimage.gaussian_filter1d(ct.hu.astype(float), 1.5 / ct.spacing[2], axis=0).astype(np.int16)
    for image, why in (replace(ct, slice_thickness_mm=2.5), "slices of 2.5 mm"), (replace(ct, hu=smeared), "a blur of"):
        walls = measure_walls(tree, image)
        assert np.isnan([walls.thicknesses, walls.lumen_areas]).all() and walls.pi10_mm is None
        assert why in walls.reasons[0] and why in dict(walls.notes)["walls-not-measured"]


def test_an_airway_in_dense_tissue_has_a_lumen_but_no_wall():
    made = scan(3, SCANNERS["soft"], lung_hu=-60)
    tree = extract_tree(made.mask)
    walls = measure_walls(tree, read_ct(made.ct))
    assert set(walls.reasons) == {"no lung behind the wall"} and walls.notes[0].flag == "pi10-not-measured"
    areas = walls.lumen_areas[true_branches(made.tree, tree)]
    assert areas == pytest.approx(np.pi * made.tree.radii[::2] ** 2, rel=0.1)


def test_a_plugged_airway_has_no_values():
    made, ct, tree = soft()
    k, j, i = np.indices(ct.hu.shape)
    points = np.stack([i, j, k], axis=-1) @ ct.ijk_to_ras[:3, :3].T + ct.ijk_to_ras[:3, 3]
    plug = np.linalg.norm(points - made.tree.ends[-1], axis=-1) < made.tree.lengths[-1]
    walls, last = measure_walls(tree, replace(ct, hu=np.where(plug, 20, ct.hu))), true_branches(made.tree, tree)[-1]
    assert np.isnan([walls.thicknesses[last], walls.lumen_areas[last]]).all() and walls.section(last) is None


def test_a_tree_without_radii_has_no_walls():
    _, ct, tree = soft()
    assert "radius" in measure_walls(replace(tree, radii=tree.radii * np.nan), ct).reasons[0]


def test_stored_sections_follow_a_deletion_without_the_ct():
    made, _, _ = soft()
    whole = analyze(made.mask, ct=made.ct)
    last = len(whole.tree) - 1
    cut = analyze_tree(whole.extracted, corrections=[Correction.at(whole.tree, last, "delete")])
    assert set(cut.walls.reasons) == {"no CT"} and cut.walls.notes == []
    cut = replace(cut, wall_sections=whole.walls.sections)
    others = np.flatnonzero(~whole.tree.subtree(whole.tree.parents[last]))
    assert len(cut.walls.reasons) == len(whole.tree) - 2
    assert cut.walls.thicknesses[cut.index[others]] == pytest.approx(whole.walls.thicknesses[others])


def test_walls_reach_the_tables_the_tree_and_the_report(tmp_path):
    made, _, tree = soft()
    mask, ct, out = tmp_path / "case.nrrd", tmp_path / "ct.nrrd", tmp_path / "out"
    sitk.WriteImage(made.mask, mask)
    sitk.WriteImage(made.ct, ct)
    assert main(["analyze", str(mask), "--ct", str(ct), "--out", str(out), "--report"]) == 0
    written = np.array([float(row["wall_thickness_mm"]) for row in rows_of(out / "case/branches.csv")])
    assert written[true_branches(made.tree, tree)] == pytest.approx(made.walls, abs=0.1)
    assert sorted(read_stored_tree(out / "case/tree.json").columns["wall_thickness_mm"]) == sorted(written)
    (row,) = rows_of(out / "cohort.csv")
    assert (
        int(row["pi10_airways"]) >= 8
        and f"from {row['pi10_airways']} airways" in (out / "case/report.html").read_text()
    )


def test_named_bronchi_of_a_real_scan(real_data):
    analysis = analyze(real_data / "ct/lidc-0009-airway.nii.gz", ct=real_data / "ct/lidc-0009.nii.gz")
    rows = {row["bronchus"]: row for row in bronchus_rows(analysis)}
    for name in ("Trachea", "RMB", "LMB"):
        assert rows[name]["lumen_area_mm2"] == pytest.approx(np.pi / 4 * rows[name]["diameter_mm"] ** 2, rel=0.12)
    assert all(
        bool(row["wall_thickness_mm"]) != bool(row["wall_not_measured"]) for row in rows.values() if row["stems"]
    )
    assert analysis.walls.pi10_airways > 50 and 2 < analysis.walls.pi10_mm < 4
