import json
from dataclasses import replace

import numpy as np
import pytest

from airwaytree import InputError, Tree
from airwaytree.cli.main import main
from airwaytree.images import rasterise
from airwaytree.study import analyze, analyze_tree, find_route
from Testing.study.helpers import save_tree


def direction(degrees):
    """Downwards, turned towards the right."""
    return np.array([np.sin(np.radians(degrees)), 0, -np.cos(np.radians(degrees))])


CARINA = np.array([0, 0, -60.0])
FORK = CARINA + 40 * direction(30)
TARGET = FORK + 20 * direction(90) + (0, 12, 0)


def phantom():
    """60 mm down, a turn of 30 degrees, 40 mm with a waist of 4 mm, then a turn of 60 degrees."""
    ends = [(CARINA * 0, CARINA), (CARINA, FORK), (CARINA, CARINA + 45 * direction(-40))]
    ends += [(FORK, FORK + 35 * direction(90)), (FORK, FORK + 30 * direction(0))]
    radii = [np.full(41, radius) for radius in (7.0, 4.0, 4.0, 2.8, 2.8)]
    radii[1] = np.interp(range(41), [12, 18, 24, 30], [4, 2, 2, 4])
    return Tree.from_branches([-1, 0, 0, 1, 1], [np.linspace(*pair, 41) for pair in ends], radii)


def test_the_route_on_a_phantom_is_exact():
    route = find_route(analyze_tree(phantom()), TARGET)
    assert route.branches == [0, 1, 3]
    assert (route.length_mm, route.narrowest_mm, route.sharpest_turn_deg, route.gap_mm) == pytest.approx(
        (120, 4, 60, 12)
    )
    assert route.sharpest_turn_point == pytest.approx(FORK)
    assert route.points[-1] == pytest.approx(TARGET - (0, 12, 0))
    assert (np.linalg.norm(np.diff(route.points, axis=0), axis=1) > 0).all()


def test_the_route_through_the_phantoms_mask_is_close():
    route = find_route(analyze(rasterise(phantom(), 0.5)), TARGET)
    assert route.length_mm + (0 - route.points[0, 2]) == pytest.approx(120, abs=1.5)  # from where the trachea starts
    assert route.narrowest_mm == pytest.approx(4, abs=0.25)
    assert route.sharpest_turn_deg == pytest.approx(60, abs=5)
    assert route.gap_mm == pytest.approx(12, abs=0.3)


def test_a_narrowing_past_the_target_does_not_count():
    route = find_route(analyze_tree(phantom()), CARINA + 10 * direction(30))
    assert (route.length_mm, route.narrowest_mm, route.gap_mm) == pytest.approx((70, 8, 0))


def test_a_route_avoids_leaks_and_tells_of_gaps():
    tree = phantom()
    tree = replace(tree, leaked=np.arange(5) == 3, bridged=tree.point_branches == 1)
    route = find_route(analyze_tree(tree), TARGET)
    assert 3 not in route.branches
    assert "bridged" in dict(route.notes)


def test_the_gap_is_the_least_by_brute_force_and_the_names_are_the_true_ones(analysis, airways):
    dense = analysis.tree.points_at(np.linspace(0, 1, 400)).reshape(-1, 3)
    for target in np.random.default_rng(0).uniform(-120, 120, (15, 3)):
        assert find_route(analysis, target).gap_mm == pytest.approx(
            np.linalg.norm(dense - target, axis=1).min(), abs=0.02
        )
    route = find_route(analysis, airways.tree.ends[airways.columns["name"].index("RB6")])
    assert route.names == ["Trachea", "RMB", "BI", "RLL", "RB6"]


def test_a_target_above_the_trachea_or_no_point_at_all(analysis):
    route = find_route(analysis, (0, 20, 900))
    assert (route.length_mm, route.sharpest_turn_deg) == (0, None)
    assert "far-target" in dict(route.notes)
    for target in ((1, 2), (0, 0, np.nan)):
        with pytest.raises(InputError, match="not a point"):
            find_route(analysis, target)


def test_the_command_prints_the_route_and_replaces_only_route_files(tmp_path, capsys):
    source = save_tree(tmp_path / "tree.json", phantom())
    command = ["route", str(source), "--target", "-20", "0", "-80", "--out"]
    assert main([*command, str(tmp_path / "route.json")]) == main([*command, str(tmp_path / "route.json")]) == 0
    assert "Sharpest turn: 40 degrees" in capsys.readouterr().out
    assert json.loads((tmp_path / "route.json").read_text())["branch_ids"] == [0, 2]
    assert main([*command, str(source)]) == 1
    assert "branches" in json.loads(source.read_text())


@pytest.mark.parametrize(("degrees", "flagged"), [(100, False), (140, True)])
def test_a_route_that_turns_back_says_so(degrees, flagged):
    ends = [CARINA + 30 * direction(angle) for angle in (degrees, -30)]
    tree = Tree.from_branches([-1, 0, 0], [[0 * CARINA, CARINA], *([CARINA, end] for end in ends)])
    assert ("turns-back" in dict(find_route(analyze_tree(tree), ends[0]).notes)) == flagged
