import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwaytree import InputError, name_bronchi
from airwaytree.labeling.nomenclature import BRONCHI, SEGMENTS
from airwaytree.labeling.orientation import MIRROR
from Testing.labeling.helpers import moved, stem, synthetic


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_pinned_name_moves_and_the_rest_is_solved_around_it(method):
    truth = synthetic()
    lateral, medial = stem(truth, "RB4"), stem(truth, "RB5")
    before, after = (name_bronchi(truth.tree, method=method, pins=pins) for pins in ({}, {lateral: "rb5"}))
    assert (after.names[lateral], after.names[medial]) == ("RB5", "RB4")
    assert set(np.array(after.segments)[truth.tree.subtree(lateral)]) == {"RB5"}
    assert after.confidence[lateral] == after.stem_confidence[lateral] == 1
    assert method == "paper" or {"RB4a", "RB4b", "RB5a", "RB5b"} <= set(after.names)
    assert after.confidence[medial] < 0.5
    assert np.flatnonzero(after.pinned).tolist() == [lateral]
    elsewhere = ~truth.tree.subtree(stem(truth, "RML"))
    assert (np.array(after.segments) == np.array(before.segments))[elsewhere].all()


def test_pinning_the_names_that_were_found_changes_no_segment():
    tree = synthetic().tree
    found = name_bronchi(tree)
    for branch, name in enumerate(found.names):
        if name in ("Trachea", "LMB", "BI", "RML", "LLL", "RBT", "RB1", "LB1+2", "LB7+8"):
            assert name_bronchi(tree, pins={branch: name}).segments == found.segments, name


def test_of_two_pins_that_contradict_the_later_wins_and_the_user_is_told():
    truth = synthetic()
    naming = name_bronchi(truth.tree, pins={stem(truth, "RUL"): "RUL", stem(truth, "RB1"): "RB6"})
    assert naming.names[stem(truth, "RB1")] == "RB6"
    assert not naming.pinned[stem(truth, "RUL")]
    assert "pin-contradicted" in [note.flag for note in naming.notes]


def test_a_pin_from_the_other_lung_is_warned_of_and_does_not_lengthen_the_trachea():
    naming = name_bronchi(synthetic().tree, pins={stem(synthetic(), "RB4"): "LB4"})
    assert "pin-in-other-lung" in [note.flag for note in naming.notes]
    assert naming.names.count("Trachea") == 1


def test_pinning_lb7_makes_the_rest_of_its_stem_lb8():
    truth = synthetic()
    one, other = truth.tree.children[stem(truth, "LB7+8")]
    naming = name_bronchi(truth.tree, pins={one: "LB7"})
    assert [naming.names[b] for b in (truth.tree.parents[one], one, other)] == ["LB7+8", "LB7", "LB8"]


def test_pins_do_not_lift_the_orientation_guard():
    naming = name_bronchi(moved(synthetic().tree, MIRROR), pins={5: "RB1"})
    assert naming.withheld
    assert list(filter(None, naming.names)) == ["RB1"]


@settings(max_examples=20)
@given(st.integers(1, 250), st.sampled_from(list(BRONCHI)))
def test_any_pin_holds(branch, code):
    naming = name_bronchi(synthetic().tree, pins={branch: code})
    assert naming.names[branch] == code
    assert code not in SEGMENTS or naming.segments[branch] == code


def test_a_pin_outside_the_tree_is_refused():
    with pytest.raises(InputError, match="Branch 9999 cannot be pinned"):
        name_bronchi(synthetic().tree, pins={9999: "RB1"})
