"""Synthetic lungs whose true segments are those of the nearest branch of the whole synthetic tree."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from airwaytree.images import Lungs
from airwaytree.labeling.nomenclature import LOBES, VALUES, lobe_of
from airwaytree.labeling.territories import CODES, territory_of
from airwaytree.study import analyze_tree
from airwaytree.synthetic import synthetic_airways

STEP_MM, REACH_MM = 3.0, 22.0
# For each label value, its lobe's number from 1.
LOBE_NUMBERS = np.array([0, *(LOBES.index(lobe_of(code)) + 1 if lobe_of(code) else 0 for code in VALUES)], np.uint8)


@dataclass(frozen=True)
class Chest:
    points: np.ndarray  # [k, j, i, 3] RAS
    segments: np.ndarray  # [k, j, i] label values

    @property
    def lobes(self):
        return LOBE_NUMBERS[self.segments]

    def image(self, values):
        image = sitk.GetImageFromArray(np.asarray(values).astype(np.uint8))
        image.SetSpacing([STEP_MM] * 3)
        image.SetOrigin((self.points[0, 0, 0] * [-1, -1, 1]).tolist())
        return image

    def lungs(self, values=None):
        return Lungs.read(self.image(self.segments > 0 if values is None else values))


@cache
def chest():
    airways = synthetic_airways()
    tree, codes = airways.tree, airways.columns["segment"]
    values = np.array([VALUES[CODES[territory_of(code)]] if code else 0 for code in codes])[tree.point_branches]
    known = tree.points[values > 0]
    low, high = known.min(axis=0) - REACH_MM - 5 * STEP_MM, known.max(axis=0) + REACH_MM + 5 * STEP_MM
    k, j, i = np.indices(((high - low) / STEP_MM).astype(int)[::-1]) * STEP_MM
    points = np.stack([high[0] - i, high[1] - j, low[2] + k], axis=-1)
    _, nearest = KDTree(known).query(points, distance_upper_bound=REACH_MM)
    return Chest(points, np.append(values[values > 0], 0)[nearest])


@cache
def analysis(without=None, generations=7):
    """Of the tree cut back to about its subsegments, and without one named bronchus."""
    airways = synthetic_airways()
    kept = (airways.tree.generations <= generations) & [not name or name != without for name in airways.columns["name"]]
    return analyze_tree(airways.tree.simplified(kept)[0])


def with_lungs(values=None, without=None):
    return replace(analysis(without), lungs=chest().lungs(values))


def rows(analyzed):
    return {row.code: row for row in analyzed.lung_segments.territories}
