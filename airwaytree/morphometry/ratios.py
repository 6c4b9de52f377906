"""The airway-to-lung ratio: the geometric mean of airway diameters over the cube root of the lung volume.

A low one means small airways for the size of the lungs. It comes in two forms, at named sites and by generation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from airwaytree.arrays import Flags, Floats
from airwaytree.errors import InputError
from airwaytree.images import Mask, read_lungs
from airwaytree.morphometry import measure_branches
from airwaytree.morphometry.stenoses import FORK_EXPONENT
from airwaytree.tree import Note, Tree

SITES_COLUMN = "airway_to_lung_ratio_named_sites"
GENERATIONS_COLUMN = "airway_to_lung_ratio_geomean_diameter_gen0to5_over_cbrt_lung_volume"
RATIO_COLUMNS = (SITES_COLUMN, GENERATIONS_COLUMN, "ratio_not_measured")

# The 19 sites, with their geometric mean diameters in mm on eight masks of ATM'22, AeroPath and LIDC-IDRI.
CENTRAL_SITES = {"Trachea": 16.4, "RMB": 13.8, "LMB": 11.2, "BI": 10.1}
CENTRAL_SITES |= {"RUL": 8.2, "RML": 6.0, "RLL": 7.5, "LUL": 7.9, "LLL": 8.4}
SEGMENT_SITES = {"RB1": 4.5, "RB4": 3.9, "RB10": 5.0, "LB1+2": 4.7, "LB10": 5.6}
SUBSEGMENT_SITES = {"RB1": 2.8, "RB4": 2.9, "RB10": 3.4, "LB1+2": 2.9, "LB10": 3.1}
MOST_SITES_LACKING = 2  # a lobe holds three, and without one the lung volume means something else
MOST_OUT_OF_PROPORTION = 1.75  # three standard deviations of the most variable site: a flaw of the mask, or a stenosis
LAST_GENERATION = 5
LEAST_BRANCHES = 54  # of the 63 that two-way forks give; deep masks have 56 to 62. Each tenth missing adds about 6%
MOST_TOO_THIN = 0.07  # of them. Where more are seen but too thin to measure, others like them are not seen at all
_LEAST_LUNG_TO_AIRWAY_VOLUME = 3  # real lungs hold some fifty times their visible airways
_LEAST_SHARE_OF_TIPS = 0.75  # one lung holds about half of them
_REACH_MM = 15.0


@dataclass(frozen=True)
class Ratios:
    """Both forms of the ratio. Each is None where it would be biased, and `reasons` then says why."""

    named_sites: float | None = None  # the default
    generations: float | None = None  # the branching-rules paper's
    reasons: tuple[str, ...] = ()

    @property
    def notes(self) -> list[Note]:
        """Only the default is worth a flag: the paper's form is empty on most scans with slices of 1 mm or more."""
        return [Note("ratio-not-measured", self.reasons[0])] if self.reasons and self.named_sites is None else []

    def row(self) -> dict[str, float | str | None]:
        values = [ratio and round(ratio, 6) for ratio in (self.named_sites, self.generations)]
        return dict(zip(RATIO_COLUMNS, [*values, " ".join(self.reasons)], strict=True))


def measure_ratios(tree: Tree, names: Sequence[str | None], lung_volume_mm3: float) -> Ratios:
    """Both forms of the ratio, for a tree with a name or None a branch, and the volume of both lungs."""
    forms = {"at named sites": _at_sites(tree, names), f"to generation {LAST_GENERATION}": _by_generation(tree)}
    sites, generations = (None if isinstance(mm, str) else mm / lung_volume_mm3 ** (1 / 3) for mm in forms.values())
    reasons = [f"No airway-to-lung ratio {form}: {why}." for form, why in forms.items() if isinstance(why, str)]
    return Ratios(sites, generations, tuple(reasons))


def airway_to_lung_ratio(tree: Tree, lung_volume_mm3: float) -> float | None:
    """The paper's form, over all branches down to generation 5, which needs no names. None where it would be biased."""
    return measure_ratios(tree, [None] * len(tree), lung_volume_mm3).generations


def _diameters(tree: Tree) -> tuple[Floats, Flags]:
    """(B,) diameters, and which are too thin to be given by themselves. Leaving those out would raise a mean."""
    diameters = measure_branches(replace(tree, sections=None)).diameters
    return np.where(tree.leaked | ~(diameters > 0), np.nan, diameters), np.isnan(measure_branches(tree).diameters)


def _at_sites(tree: Tree, names: Sequence[str | None]) -> float | str:
    """The geometric mean diameter in mm, or why there is none."""
    if not any(names):
        return "the bronchi have no names"
    diameters, too_thin = _diameters(tree)
    codes = np.where(np.isfinite(diameters), [name or "" for name in names], "")
    segments = np.char.rstrip(np.where(np.isin(codes, ["LB1", "LB2"]), "LB1+2", codes), "abc+")
    # Each site against its usual size, so that one that is lacking counts as being in proportion with the rest.
    sites = {code: _mean(diameters[codes == code]) / usual for code, usual in CENTRAL_SITES.items()}
    thin = []
    for code, usual in SEGMENT_SITES.items():
        stems = (segments == code) & (tree.sum_from_root((segments == code).astype(int)) == 1)
        as_one = (diameters[stems] ** FORK_EXPONENT).sum() ** (1 / FORK_EXPONENT)
        sites[code] = as_one / usual if stems.any() else np.nan
        subsegments = np.isin(codes, [code + letter for letter in "abc"])
        sites[f"the subsegments of {code}"] = _mean(diameters[subsegments]) / SUBSEGMENT_SITES[code]
        thin += [code] * bool(too_thin[stems].all())
    if len(lacking := [site for site, size in sites.items() if np.isnan(size)]) > MOST_SITES_LACKING:
        return f"there is no diameter for {', '.join(lacking)}"
    if len(thin) > len(SEGMENT_SITES) / 2:
        return f"the voxels are too coarse for {', '.join(thin)}"
    sizes = [size for site, size in sites.items() if site not in lacking]
    limits = np.median(sizes) * MOST_OUT_OF_PROPORTION ** np.array([-1, 1])
    usual_mm = _geometric_mean([*CENTRAL_SITES.values(), *SEGMENT_SITES.values(), *SUBSEGMENT_SITES.values()])
    return usual_mm * _geometric_mean(np.clip(sizes, *limits))


def _by_generation(tree: Tree) -> float | str:
    """The geometric mean diameter in mm, or why there is none."""
    if tree.leaked[0]:
        return "the mask has leaked"
    tree, _ = tree.simplified(~tree.leaked)
    diameters, too_thin = _diameters(tree)
    # Two close forks are traced now apart and now as one, which would move all below them by a generation. So three
    # children are log2(3) generations down, and a branch counts in part if it is past the last one by a fraction.
    steps = np.where(tree.in_trachea, 0, np.log2(tree.child_counts[tree.parents].clip(min=2)))
    weights = (LAST_GENERATION + 1 - tree.sum_from_root(steps)).clip(0, 1)
    count, thin, known = weights.sum(), weights[too_thin].sum(), np.isfinite(diameters)
    if count < LEAST_BRANCHES:
        return f"the tree stops short, with {count:.0f} of about 63 branches"
    if thin > MOST_TOO_THIN * count:
        return f"{thin:.0f} of its {count:.0f} branches have no measurable diameter"
    return _geometric_mean(diameters[known], weights[known])


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan


def _geometric_mean(values: Sequence[float] | Floats, weights: Floats | None = None) -> float:
    return float(np.exp(np.average(np.log(values), weights=weights)))


def lung_volume_mm3(path: Path, tree: Tree) -> float:
    """The volume of a lung mask. Lobes, or left and right, may each have a label of their own."""
    return checked_volume_mm3(read_lungs(path), tree)


def checked_volume_mm3(lungs: Mask, tree: Tree) -> float:
    """Refuses a mask that cannot be of this tree's lungs, all of them."""
    if lungs.volume_mm3 < _LEAST_LUNG_TO_AIRWAY_VOLUME * np.nansum(measure_branches(tree).volumes[~tree.leaked]):
        raise InputError(
            f"{lungs.source} holds only {lungs.volume_mm3 / 1000:.0f} mL, too little for the lungs of these airways. "
            "Check that it is the lung mask."
        )
    tips = tree.ends[(tree.child_counts == 0) & ~tree.leaked]
    # A lung mask often leaves out the airways themselves, so look around each tip.
    in_lung = lungs.contains(tips[:, None] + _REACH_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])).any(axis=1)
    if in_lung.sum() < _LEAST_SHARE_OF_TIPS * len(tips):
        raise InputError(
            f"Only {in_lung.mean():.0%} of the airways end in {lungs.source}. Give a mask of both lungs from the same "
            "scan, with the scan's header."
        )
    return float(lungs.volume_mm3)
