"""Puts the named bronchi and their grown territories together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Vectors, unit
from airwaytree.growth.sample_anatomy import STEMS, TRACHEA_TOP
from airwaytree.growth.sample_filling import Bud, fill_territories
from airwaytree.growth.sample_tubes import Tube, curved_tube
from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.tree import Tree

if TYPE_CHECKING:
    import SimpleITK as sitk

TARGETS_PER_TIP = 24


@dataclass(frozen=True, eq=False)
class SyntheticAirways:
    tree: Tree
    columns: dict[str, list[str | None]]  # each branch's true name, lobe, segment and subsegment


def synthetic_airways(seed: int = 0) -> SyntheticAirways:
    """An adult's airway tree of about 300 branches. The seed varies the chest's shape and the small branches."""
    random = np.random.default_rng(seed)
    shape = np.diag(random.uniform(1.0, 1.15, 3)) + random.normal(0, 0.02, (3, 3))
    codes = [stem.code for stem in STEMS]
    tubes: list[Tube] = []
    for stem in STEMS:
        parent = codes.index(stem.parent) if stem.parent else -1
        start = tubes[parent].points[-1] if stem.parent else TRACHEA_TOP @ shape
        end = (stem.end + random.uniform(-0.5, 0.5, 3)) @ shape
        tubes.append(curved_tube(parent, start, end, stem.radius, random))
    tubes = fill_territories(tubes, _buds(shape, random), random)
    tree = Tree.from_branches([t.parent for t in tubes], [t.points for t in tubes], [t.radii for t in tubes])
    names = [code if code in BRONCHI else None for code in codes] + [None] * (len(tree) - len(codes))
    levels = {level: _inherited(tree, names, level) for level in ("lobe", "segment", "subsegment")}
    return SyntheticAirways(tree, {"name": names, **levels})


def synthetic_mask(seed: int = 0, spacing: float | tuple[float, float, float] = 0.6) -> "sitk.Image":
    """The lumen of `synthetic_airways(seed)`, as a segmentation of a CT would give it."""
    from airwaytree.images import rasterise

    return rasterise(synthetic_airways(seed).tree, spacing)


def _buds(shape: Vectors, random: np.random.Generator) -> list[Bud]:
    """Target points in each territory's ellipsoid, without those that lie deeper in a neighbour's."""
    territories = {index: stem.territory for index, stem in enumerate(STEMS) if stem.territory}
    centres = np.array([territory.centre for territory in territories.values()])
    spreads = np.array([territory.spread for territory in territories.values()])
    buds = []
    for own, (index, territory) in enumerate(territories.items()):
        count = TARGETS_PER_TIP * territory.tips
        ball = unit(random.normal(size=(count, 3))) * random.random((count, 1)) ** (1 / 3)
        outward = 0.25 * (centres[own] - STEMS[index].end)  # tips stop short of their targets
        targets = centres[own] + 2.5 * spreads[own] * ball
        deepest = np.linalg.norm((targets[:, None] - centres) / spreads, axis=2).argmin(axis=1)
        buds.append(Bud(index, (targets[deepest == own] + outward) @ shape, territory.tips))
    return buds


def _inherited(tree: Tree, names: list[str | None], level: str) -> list[str | None]:
    """Per branch, the nearest name of this level on itself or above it."""
    values: list[str | None] = []
    for name, parent in zip(names, tree.parents.tolist(), strict=True):
        above = values[parent] if parent >= 0 else None
        values.append(name if name and BRONCHI[name].level == level else above)
    return values
