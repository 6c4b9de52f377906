import re
from dataclasses import replace

import numpy as np
import pytest

from airwaytree import name_bronchi, write_tree
from airwaytree.cli.main import main
from airwaytree.labeling import orientation
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.orientation import AXES, MIRROR
from airwaytree.tree import Note
from Testing.labeling.helpers import moved, synthetic, without
from Testing.labeling.not_human import random_tree, rodent_like


def test_each_of_the_47_wrong_orientations_gets_no_names():
    for axes in AXES[1:]:
        naming = name_bronchi(moved(synthetic().tree, axes))
        assert naming.withheld
        assert not any(naming.names + naming.segments + naming.lobes)


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        (MIRROR, "mirrored left to right.*situs-inversus"),
        (np.diag([1, 1, -1]), "upside down"),
        (np.diag([-1, -1, 1]), "mirrored left to right and flipped front to back"),
        (np.eye(3)[[2, 0, 1]], "permuted.*spacing is then in doubt"),
    ],
)
def test_the_cause_is_told_and_the_anatomy_can_overrule_the_header(axes, cause):
    tree = moved(synthetic().tree, axes)
    assert re.search(cause, name_bronchi(tree).withheld)
    overruled = name_bronchi(tree, orientation="anatomy")
    assert overruled.names == name_bronchi(synthetic().tree).names
    assert [note.flag for note in overruled.notes] == ["orientation-from-anatomy"]


def test_situs_inversus_is_named_only_when_the_anatomy_bears_it_out():
    tree = synthetic().tree
    declared = name_bronchi(moved(tree, MIRROR), orientation="situs-inversus")
    assert declared.names == name_bronchi(tree).names
    assert "person's LEFT" in declared.notes[0].message
    assert name_bronchi(tree, orientation="situs-inversus").withheld


@pytest.mark.parametrize("seed", range(8))
def test_what_is_no_persons_airways_gets_no_names(seed):
    assert name_bronchi(random_tree(np.random.default_rng(seed))).withheld
    rodent = name_bronchi(rodent_like(np.random.default_rng(seed)))
    assert rodent.withheld


def test_nearness_to_the_atlas_vouches_for_a_tree_that_the_pose_network_doubts(monkeypatch):
    odds = np.where(np.arange(48) == 0, -4.0, -8)
    monkeypatch.setattr(orientation, "uprightness", lambda pose, tree, axes: odds[:8] if len(axes) == 8 else odds[8:])
    naming = name_bronchi(synthetic().tree)
    assert "RB1" in naming.names
    assert np.nanmax(naming.confidence) < SURE
    assert name_bronchi(random_tree(np.random.default_rng(0))).withheld


def test_a_persons_tree_keeps_its_names_at_a_rodents_size():
    assert name_bronchi(moved(synthetic().tree, 0.08 * np.eye(3))).names == name_bronchi(synthetic().tree).names


def test_the_command_says_why_names_were_withheld_and_does_not_fail(tmp_path, capsys):
    write_tree(tmp_path / "mirrored.json", moved(synthetic().tree, MIRROR))
    assert main(["analyze", str(tmp_path / "mirrored.json"), "--out", str(tmp_path / "out")]) == 0
    assert "mirrored: No names were given" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_names_are_withheld_or_unsure_while_the_mirror_image_looks_likelier(seed, monkeypatch):
    whole = synthetic(seed)
    tree = without(whole, whole.tree.generations > 3).tree
    found = name_bronchi(tree)
    assert np.nanmax(found.confidence) > SURE
    odds = np.select([np.arange(48) == 0, np.arange(48) == 4], [3.0, 5.0], -6)  # too close to overrule the header
    monkeypatch.setattr(orientation, "uprightness", lambda pose, sketch, axes: odds[:8] if len(axes) == 8 else odds[8:])
    assert [note.flag for note in name_bronchi(tree).notes] == ["sides-in-doubt"]
    naming = name_bronchi(tree, pins={1: found.names[1]})
    assert not naming.withheld
    assert np.nanmax(naming.confidence[~naming.pinned]) < SURE


@pytest.mark.parametrize("flag", ["orientation-missing", "geometry-missing"])
def test_without_a_header_only_a_tree_that_shows_its_sides_gets_names(flag):
    whole = synthetic()
    deep, shallow = (without(whole, whole.tree.generations > last).tree for last in (6, 1))
    assert not name_bronchi(shallow).withheld
    assert "no orientation" in name_bronchi(replace(shallow, notes=(Note(flag, ""),))).withheld
    assert not name_bronchi(replace(deep, notes=(Note(flag, ""),))).withheld
