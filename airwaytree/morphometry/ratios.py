"""The airway-to-lung ratio. A low one means small airways for the size of the lungs."""

from pathlib import Path

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.images import Mask, read_lungs
from airwaytree.morphometry import measure_branches
from airwaytree.tree import Tree

LAST_GENERATION = 5
LEAST_BRANCHES = 40  # of the 63 that two-way forks give; with fewer, the wide central airways weigh too much
RATIO_COLUMN = "airway_to_lung_ratio_geomean_diameter_gen0to5_over_cbrt_lung_volume"
_LEAST_LUNG_TO_AIRWAY_VOLUME = 3  # real lungs hold some fifty times their visible airways
_LEAST_SHARE_OF_TIPS = 0.75  # one lung holds about half of them
_REACH_MM = 15.0


def airway_to_lung_ratio(tree: Tree, lung_volume_mm3: float) -> float | None:
    """The geometric mean of the diameters from the trachea to generation 5, over the cube root of the lung volume."""
    diameters = ratio_diameters(tree)
    return float(np.exp(np.log(diameters).mean()) / np.cbrt(lung_volume_mm3)) if len(diameters) else None


def ratio_diameters(tree: Tree) -> Floats:
    simple, _ = tree.simplified()
    diameters = measure_branches(simple).diameters
    return diameters[(simple.generations <= LAST_GENERATION) & ~simple.leaked & (diameters > 0)]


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
