from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from airwaytree import Tree
from airwaytree.labeling import LabelledTree, reproducibility
from airwaytree.labeling.reproducibility import two_scan_reproducibility
from airwaytree.labeling.scoring import agreement, folds
from Testing.labeling.helpers import moved, stem, synthetic, without


def test_scores_worked_by_hand():
    parents, lengths = [-1, 0, 0, 1, 1, 2, 2], [9, 1, 1, 5, 4, 3, 2]
    tree = Tree.from_branches(parents, [[[0, 0, 0], [0, 0, length]] for length in lengths])
    reference = LabelledTree.from_columns(tree, {"segment": [None, "RB1", None, "RB1", "RB1", "RB2", "RB3"]})
    result = LabelledTree.from_columns(tree, {"segment": [None, None, None, "RB1", "RB2", "RB2", "RB3"]})
    agreed = agreement(reference, result)
    assert agreed.segment.tolist() == [True, False, True, True, False, True, True]
    assert agreed.stems == {"RB1": False, "RB2": False, "RB3": True}
    assert agreed.labels == {"RB1": 0, "RB2": 100 * 2 / 3, "RB3": 100, "RUL": 100}


def test_reproducibility_follows_bronchi_across_breaths_and_missed_branches():
    first = synthetic()
    breath = Rotation.from_euler("x", 8, degrees=True).as_matrix() @ np.diag([0.97, 0.92, 0.88])
    second = without(replace(first, tree=moved(first.tree, breath, 50)), first.tree.subtree(stem(first, "RB7")))
    swap = {"RB4": "RB5", "RB5": "RB4"}
    third = replace(first, segments=tuple(swap.get(s, s) for s in first.segments))
    assert set(reproducibility([first, second]).values()) == {100}
    assert "RB7" not in reproducibility([first, second])  # a missed bronchus is no naming error
    assert reproducibility([first, third])["RB4"] == 0
    assert reproducibility([first, second, third])["RB4"] == 100 * 2 / 3
    pair = two_scan_reproducibility([first, second])
    assert set(pair.values()) == {100} and "RB7" not in pair
    assert two_scan_reproducibility([first, second, third])["RB4"] == 100 / 3  # one of the three pairs agrees


def test_random_folds_differ_by_seed_and_hold_everyone_out_once():
    trees = [replace(synthetic(), subject=str(number)) for number in range(9)]
    first, second = ([sorted(t.subject for t in unseen) for _, unseen in folds(trees, 3, seed)] for seed in (0, 1))
    assert first != second and sorted(subject for fold in first for subject in fold) == list("012345678")


def test_folds_keep_a_subjects_scans_together():
    trees = [replace(synthetic(), subject=f"subject-{number % 4}") for number in range(10)]
    splits = list(folds(trees, 3))
    assert sum(len(unseen) for _, unseen in splits) == 10
    for taught, unseen in splits:
        assert not {tree.subject for tree in taught} & {tree.subject for tree in unseen}
