import json
import re
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from airwaytree import InputError, Tree
from airwaytree.cli.main import main
from airwaytree.images import read_lungs, read_mask
from airwaytree.labeling.nomenclature import LOBES, VALUES, lobe_of
from airwaytree.planning.directions import turns
from airwaytree.study import analyze, analyze_tree, find_route, run_study, write_route_page
from Testing.planning.chest import LOBE_NUMBERS, analysis, chest, with_lungs
from Testing.study.helpers import contents, rows_of, save_tree, say, statuses


def targets(where, count):
    points = chest().points[where]
    return points[np.random.default_rng(0).integers(len(points), size=count)]


def test_a_route_ends_in_the_targets_lobe_though_another_airway_is_nearer():
    shifted = np.roll(chest().lobes, 3, axis=0)
    analyzed, strayed = with_lungs(shifted), 0
    for number, lobe in enumerate(LOBES, 1):
        for target in targets((shifted == number) & (chest().lobes != number), 8):
            route, nearest = find_route(analyzed, target), find_route(analysis(), target)
            if nearest.gap_mm > 5:
                assert route.place.lobe == analyzed.naming.lobes[route.branches[-1]] == lobe
                assert LOBE_NUMBERS[analyzed.lung_segments.values_at(route.points[-1])] in (0, number)
                strayed += analyzed.naming.lobes[nearest.branches[-1]] != lobe
    assert strayed > 5


def test_the_runner_up_is_the_nearest_other_segment_by_brute_force():
    lungs = with_lungs().lung_segments
    values, seen = lungs.values_at(chest().points), set()
    for target in targets(values > 0, 25):
        place = lungs.locate(target)
        others = (values > 0) & (values != VALUES[place.segment])
        distances = np.linalg.norm((np.abs(chest().points[others] - target) - 1.5).clip(min=0), axis=1)
        seen.add(place.runner_up is None)
        if place.runner_up:
            assert place.border_mm == pytest.approx(distances.min(), abs=1)
            assert distances[values[others] == VALUES[place.runner_up]].min() < distances.min() + 1
        else:
            assert distances.min() > 9
    assert seen == {True, False}


def test_a_nodule_that_the_lung_mask_leaves_out_is_placed_and_a_point_far_outside_is_not():
    nodule = chest().points[chest().segments == VALUES["LB6"]].mean(axis=0)
    analyzed = with_lungs(chest().lobes * (np.linalg.norm(chest().points - nodule, axis=-1) > 12))
    place = analyzed.lung_segments.locate(nodule)
    assert place.lobe == "LLL" and 9 < place.outside_mm < 13
    route = find_route(analyzed, (300, 0, 0))
    assert route.place is None and "target-outside-lungs" in dict(route.notes)
    assert find_route(analyzed, analyzed.tree.ends[0] + [0, 0, 20]).names == ["Trachea"]


@pytest.mark.parametrize(("values", "lobe"), [(chest().lobes, "RML"), (None, None)], ids=["lobes", "lungs"])
def test_the_route_to_a_blocked_lobe_stops_short_of_other_lobes(values, lobe):
    route = find_route(with_lungs(values, without="RML"), chest().points[chest().lobes == 2].mean(axis=0))
    assert (route.place.lobe, route.place.segment) == (lobe, None)
    assert not any(map(lobe_of, route.names))
    assert {"lobe-not-reached", "segment-unknown"} <= set(dict(route.notes))


def test_without_lungs_a_target_between_lobes_is_flagged():
    between = (chest().lobes == 4) & (np.roll(chest().lobes, 1, axis=0) == 5)
    flagged = ["lobe-unknown" in dict(find_route(analysis(), target).notes) for target in targets(between, 20)]
    assert np.mean(flagged) > 0.6


@pytest.mark.parametrize("side", [1, -1])
def test_directions_on_a_phantom(side):
    ends = np.array(
        [(0, 0, -60), (40, 0, -100), (-40, 0, -100), (40, -20, -120), (40, 20, -120), (60, -20, -120), (40, -20, -140)]
    )
    parents = [-1, 0, 0, 1, 1, 3, 3]
    tree = Tree.from_branches(
        parents,
        [np.linspace(ends[up] * (up >= 0), end, 9) * [side, 1, 1] for up, end in zip(parents, ends, strict=True)],
    )
    found = turns(tree, [0, 1, 3, 5], 2, np.array([16, 10, 10, 6, 4, 3, 3.1]), np.eye(3))
    assert [turn.text for turn in found] == [
        "Of 2 openings, take the more posterior: 6.0 mm wide, the wider, a turn of 60 degrees.",
        "Of 2 openings, take the more lateral and superior: 3.0 mm wide, a turn of 90 degrees.",
    ]
    assert [turn.at_mm for turn in found] == pytest.approx([60 + 40 * 2**0.5, 60 + 60 * 2**0.5])


def test_a_stenosis_is_marked_only_on_routes_through_it(tmp_path):
    tree, names = analysis().tree, analysis().naming.names
    main_bronchus = names.index("LMB")
    waist = (tree.point_branches == main_bronchus) & (np.abs(tree.arc - tree.lengths[main_bronchus] / 2) < 6)
    analyzed = analyze_tree(replace(tree, radii=np.where(waist, 0.45, 1) * tree.radii))
    route = find_route(analyzed, tree.ends[names.index("LB6")])
    (narrowing,) = route.stenoses
    assert narrowing.from_mm < tree.lengths[0] + tree.lengths[main_bronchus] / 2 < narrowing.to_mm
    assert narrowing.from_mm <= route.arc_mm[np.nanargmin(route.diameters[route.arc_mm < narrowing.to_mm + 5])]
    assert not find_route(analyzed, tree.ends[names.index("RB6")]).stenoses
    write_route_page(tmp_path / "route.html", analyzed, route, "<b>case</b>")
    page = (tmp_path / "route.html").read_text(encoding="utf-8")
    assert "Stenosis on the way" in page and "&lt;b&gt;case" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_a_cases_folder_remembers_its_lungs_and_follows_corrections(tmp_path):
    source, lobes, case = save_tree(tmp_path / "a.json", analysis().tree), tmp_path / "lobes.nii.gz", tmp_path / "out/a"
    sitk.WriteImage(chest().image(chest().lobes), str(lobes))
    assert main(["analyze", str(source), "--lung-mask", str(lobes), "--out", str(tmp_path / "out")]) == 0
    assert np.array_equal(read_lungs(case / "lung-segments.seg.nrrd").voxels, np.flatnonzero(chest().lobes))
    with pytest.raises(InputError, match="no segment named as an airway"):
        read_mask(case / "lung-segments.seg.nrrd")
    table = {row["territory"]: row["volume_ml"] for row in rows_of(case / "lung-segments.csv")}
    assert (
        table.items()
        <= {row["bronchus"]: row["territory_volume_ml"] for row in rows_of(case.parent / "bronchi.csv")}.items()
    )
    lobes.unlink()

    assert statuses(run_study(tmp_path / "out", tmp_path / "again")) == ["done"]
    assert contents(tmp_path / "again/a")["lung-segments.seg.nrrd"] == contents(case)["lung-segments.seg.nrrd"]
    target = chest().points[chest().segments == VALUES["RB4"]].mean(axis=0)

    def routed():
        assert main(["route", str(case), "--target", *map(str, target), "--out", str(tmp_path / "route.json")]) == 0
        return json.loads((tmp_path / "route.json").read_text())

    route = routed()
    assert (route["format_version"], route["lobe"], route["segment"]) == (1, "RML", "RB4")
    assert len(route["points"]) == len(route["diameters_mm"]) == len(route["arc_mm"])
    say(case, "RB4 is RB5", "RB5 is RB4")
    assert routed()["segment"] == "RB5"

    (case / "lungs.npz").write_bytes((case / "lungs.npz").read_bytes()[:900])
    with pytest.raises(InputError, match=r"lungs\.npz is damaged"):
        analyze(case)
