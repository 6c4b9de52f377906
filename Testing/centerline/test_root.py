"""The root, on synthetic masks that are whole, cropped, narrowed or turned."""

from dataclasses import replace

import numpy as np
import pytest

from airwaytree.centerline import extract, extract_tree
from airwaytree.errors import InputError
from airwaytree.images import rasterise, read_mask
from airwaytree.images.runs import merge
from airwaytree.synthetic import synthetic_airways
from Testing.centerline.phantoms import FINE, Y, flags, tubes, voxelise
from Testing.labeling.helpers import only

AIRWAYS = synthetic_airways(5)
TRUTH = AIRWAYS.tree


def branch(name):
    return AIRWAYS.columns["name"].index(name)


def drawn(top, radii=TRUTH.radii):
    """The mask of one bronchus and all below it."""
    return read_mask(rasterise(only(replace(TRUTH, radii=radii), np.flatnonzero(TRUTH.subtree(branch(top)))), 0.8))


def cropped(name, above_fork_mm):
    """That mask, less what lies in front of a plane across the bronchus and within 15 mm of its axis."""
    mask, index = drawn(name), branch(name)
    chord = TRUTH.ends[index] - TRUTH.starts[index]
    axis = chord / np.linalg.norm(chord)
    offsets = mask.ijk.T @ mask.ijk_to_ras[:3, :3].T + mask.ijk_to_ras[:3, 3] - TRUTH.ends[index]
    gone = (offsets @ axis < -above_fork_mm) & (np.linalg.norm(np.cross(offsets, axis), axis=1) < 15)
    starts, stops = merge(mask.voxels[~gone], mask.voxels[~gone] + 1)
    return replace(mask, starts=starts, stops=stops)


@pytest.mark.parametrize(("name", "stub_mm"), [("Trachea", 4), ("Trachea", -4), ("RMB", 3), ("LMB", 3), ("LLL", 2)])
def test_a_cropped_mask_starts_at_the_cut_and_loses_nothing(name, stub_mm):
    tree = extract(cropped(name, stub_mm)).tree
    assert np.linalg.norm(tree.starts[0] - TRUTH.ends[branch(name)]) < 2 * TRUTH.mean_radii[branch(name)]
    assert not tree.leaked.any()
    tips = TRUTH.ends[TRUTH.subtree(branch(name)) & (TRUTH.child_counts == 0)]
    assert np.linalg.norm(tips[:, None] - tree.ends[tree.child_counts == 0], axis=2).min(axis=1).max() < 3
    assert "starts-in-stub" in flags(tree)


def test_a_trachea_narrower_than_its_bronchi_is_still_the_root():
    tree = extract(drawn("Trachea", np.where(TRUTH.point_branches == 0, 0.4, 1) * TRUTH.radii)).tree
    assert np.linalg.norm(tree.starts[0] - TRUTH.starts[0]) < 3
    assert "starts-in-stub" not in flags(tree)


def test_the_headers_up_has_no_say():
    """The two wide ends nearly tie, and the side branch points away from the first."""
    for up in (1, -1):
        truth = tubes((-1, (0, 0, -30 * up), 4), (0, (0, 0, -65 * up), 3.9), (0, (25, 0, -34 * up), 2.5))
        assert np.linalg.norm(extract_tree(voxelise(truth, FINE)).starts[0]) < 1


def test_the_root_can_be_chosen():
    mask = read_mask(voxelise(Y, FINE))
    assert np.linalg.norm(extract(mask, root=(8, 0, -41)).tree.starts[0] - (16, 0, -52)) < 1
    with pytest.raises(InputError, match="mm from the airway"):
        extract(mask, root=(300, 0, 0))


def test_the_root_can_be_put_on_a_cut():
    cut = TRUTH.ends[branch("RMB")]
    assert np.linalg.norm(extract(cropped("RMB", 3), root=cut).tree.starts[0] - cut) < 10
