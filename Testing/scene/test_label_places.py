import numpy as np
from scipy.spatial import KDTree

from airwaytree.scene.display.labels import spread_out
from airwaytree.synthetic import synthetic_airways


def test_names_stay_on_their_own_bronchi():
    airways = synthetic_airways()
    places = spread_out(airways.tree, {branch: name for branch, name in enumerate(airways.columns["name"]) if name})
    dense = KDTree(airways.tree.points_at(np.linspace(0, 1, 201)).reshape(-1, 3))
    assert len(places) > 30 and (dense.query(list(places.values()))[1] // 201).tolist() == list(places)
