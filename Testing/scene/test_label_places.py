import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.scene.label_places import spread_out
from airwaytree.synthetic import synthetic_airways


def crowded_pairs(points):
    return int((pdist(points[:, [0, 2]] / (6, 3), "chebyshev") < 1).sum())


def test_names_stay_on_their_own_bronchi_and_crowd_less_than_at_the_middles():
    before = after = 0
    for seed in range(3):
        airways = synthetic_airways(seed)
        names = airways.columns["name"]
        branches = [b for b, name in enumerate(names) if name and BRONCHI[name].level != "subsegment"][::-1]
        places, dense = spread_out(airways.tree, branches), airways.tree.points_at(np.linspace(0, 1, 101))
        assert (KDTree(dense.reshape(-1, 3)).query(places)[1] // 101).tolist() == branches
        before, after = before + crowded_pairs(dense[branches, 50]), after + crowded_pairs(places)
    assert after <= before / 2 and before > 5
