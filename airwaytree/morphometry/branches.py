"""Length, calibre and taper of every branch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors, listed
from airwaytree.centerline.sections import narrows_unmeasurably
from airwaytree.tree import Tree

MIN_TAPER_SPAN = 0.25  # of the widest diameter, so 4 mm in an adult; over less, the slope is the voxels' staircase
ABRUPT_WIDTH = 0.25  # of the widest diameter: a segmental bronchus
ABRUPT_OVER_TIPS = 1.8  # empirical: times the median tip, which is where this segmentation fades out
FEW_TIPS = 4  # say nothing of that


@dataclass(frozen=True, eq=False)
class BranchMeasures:
    """One value a branch, NaN where it cannot be measured. Lengths are in mm."""

    lengths: Floats
    tortuosities: Floats  # arc length / chord
    diameters: Floats  # of the circle with the cross-section's area, averaged over the middle two thirds
    narrowest: Floats  # the least such diameter
    narrowest_axes: Floats  # (B, 2) that cross-section's minor and major axis
    narrowest_points: Vectors  # (B, 3) and where it is
    tapers_within: Floats  # % of the starting diameter lost per mm
    tapers_between: Floats  # % drop from the parent's diameter
    volumes: Floats  # mm3, of a tube with the branch's length and diameter
    ends_abruptly: Flags  # a branch with no children, much wider than the others' ends
    profile: Floats  # (P,) the diameter at each of the tree's points

    def table(self, tree: Tree) -> dict[str, list[Any]]:
        return {
            "branch": tree.ids.tolist(),
            "parent": [None, *tree.ids[tree.parents[1:]].tolist()],
            "generation": tree.generations.tolist(),
            "length_mm": listed(self.lengths),
            "tortuosity": listed(self.tortuosities),
            "diameter_mm": listed(self.diameters),
            "narrowest_diameter_mm": listed(self.narrowest),
            "narrowest_minor_mm": listed(self.narrowest_axes[:, 0]),
            "narrowest_major_mm": listed(self.narrowest_axes[:, 1]),
            **{f"narrowest_{axis}_mm": listed(self.narrowest_points[:, i]) for i, axis in enumerate("ras")},
            "taper_within_percent_per_mm": listed(self.tapers_within),
            "taper_between_percent": listed(self.tapers_between),
            "volume_mm3": listed(self.volumes),
            "ends_abruptly": self.ends_abruptly.tolist(),
            "bridged": (np.bincount(tree.point_branches, tree.bridged) > 0).tolist(),
            "leaked": tree.leaked.tolist(),
        }


def measure_branches(tree: Tree) -> BranchMeasures:
    """Measure every branch of a tree from its cross-sections or, if it has none, from its radii.

    Returns:
        Arrays in the order of the tree's branches, in mm, mm3 and percent. `table` gives the columns of branches.csv.
    """
    sections = tree.sections
    if sections is None:
        sections = np.column_stack([2 * tree.radii, np.full((len(tree.radii), 2), np.nan)])
    profile = sections[:, 0]
    fractions = _ratio(tree.arc, tree.lengths[tree.point_branches])
    weights = _share_of_stretch(tree, fractions, 1 / 6, 5 / 6) * np.isfinite(profile)
    diameters = _branch_means(tree, profile, weights)
    widest = np.fmax.reduce(diameters[~tree.leaked], initial=0)
    least = _least_points(tree, profile)
    narrowest = np.where(narrows_unmeasurably(tree)[:, None], np.nan, sections[least])
    return BranchMeasures(
        lengths=tree.lengths,
        tortuosities=_ratio(tree.lengths, np.linalg.norm(tree.ends - tree.starts, axis=1)),
        diameters=diameters,
        narrowest=narrowest[:, 0],
        narrowest_axes=narrowest[:, 1:],
        narrowest_points=np.where(np.isfinite(narrowest[:, :1]), tree.points[least], np.nan),
        tapers_within=_tapers(tree, profile, weights, MIN_TAPER_SPAN * widest),
        tapers_between=np.append(np.nan, 100 * (1 - _ratio(diameters[1:], diameters[tree.parents[1:]]))),
        volumes=np.pi / 4 * diameters**2 * tree.lengths,
        ends_abruptly=_ends_abruptly(tree, fractions, widest),
        profile=profile,
    )


def _ratio(above: np.ndarray, below: np.ndarray) -> Floats:
    return above / np.where(below > 0, below, np.nan)


def _share_of_stretch(tree: Tree, fractions: Floats, start: float, stop: float) -> Floats:
    """(P,) how much of this stretch of its branch each point stands for, however unevenly the points are spaced."""
    halfway = (fractions[:-1] + fractions[1:]) / 2
    before, after = np.append(0, halfway), np.append(halfway, 1)
    before[tree.offsets[:-1]], after[tree.offsets[1:] - 1] = 0, 1
    return np.nan_to_num(after.clip(start, stop) - before.clip(start, stop))


def _branch_means(tree: Tree, values: Floats, weights: Floats) -> Floats:
    sums = np.bincount(tree.point_branches, np.where(weights > 0, values * weights, 0))
    return _ratio(sums, np.bincount(tree.point_branches, weights))


def _least_points(tree: Tree, values: Floats) -> Indices:
    return np.lexsort((values, tree.point_branches))[tree.offsets[:-1]]  # NaN sorts last


def _ends_abruptly(tree: Tree, fractions: Floats, widest: float) -> Flags:
    tips = (tree.child_counts == 0) & ~tree.leaked
    widths = _branch_means(tree, 2 * tree.radii, _share_of_stretch(tree, fractions, 1 / 2, 1))
    usual = np.median(np.nan_to_num(widths[tips])) if tips.sum() > FEW_TIPS else 0
    is_main_stump = (tree.parents == tree.carina) & (tree.generations.max() > 1)
    return tips & (widths >= np.maximum(ABRUPT_WIDTH * widest, np.where(is_main_stump, 0, ABRUPT_OVER_TIPS * usual)))


def _tapers(tree: Tree, profile: Floats, weights: Floats, least_span: float) -> Floats:
    """-100 x slope / intercept of the least-squares line of diameter against length."""
    middle, diameters = _branch_means(tree, tree.arc, weights), _branch_means(tree, profile, weights)
    along = tree.arc - middle[tree.point_branches]
    variances = _branch_means(tree, along**2, weights)
    slopes = _ratio(_branch_means(tree, along * profile, weights), variances)
    long_enough = 12 * variances >= least_span**2  # the variance of an even spread over that span
    intercepts = diameters - slopes * middle
    # A line that starts at under half of the branch's width has met a pinch or a flare, and the ratio has no bound.
    return np.where(long_enough & (intercepts > diameters / 2), -100 * _ratio(slopes, intercepts), np.nan)
