"""Turns one labelled tree into the many that users bring: shallower, bent, operated on, with false branches."""

from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors, unit
from airwaytree.labeling.features import Chords, most_central
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.nomenclature import LOBES
from airwaytree.labeling.territories import NUMBER, SEGMENT_OF, TRACHEA, WITHIN, stems

Random = np.random.Generator
STRENGTH = 1.5
_FRAGMENTS = ("RMB", "LMB", "RMB", "LMB", "BI", "RLL", "RBT", "RUL", "LUL", "LLL", "LBT")


@dataclass(frozen=True, eq=False)
class Example:
    chords: Chords
    territories: Indices  # (B,)

    @classmethod
    def of(cls, labelled: LabelledTree) -> "Example":
        return cls(Chords.of(labelled.tree), labelled.territories)

    def pruned(self, keep: Flags) -> "Example":
        chords, remains = self.chords.pruned(keep)
        territories = self.territories[remains]
        territories[0] = self.territories[0]  # a trachea that runs on into the only main bronchus is still the trachea
        return Example(chords, territories)

    def only(self, keep: Flags) -> "Example":
        return Example(self.chords.only(keep), self.territories[keep])

    def with_branch(self, parent: int, end: Vectors, territory: int, adopts: list[int]) -> "Example":
        """One more branch, which becomes the parent of the branches in `adopts`."""
        parents = np.append(self.chords.parents, parent)
        parents[adopts] = len(self.chords)
        chords, order = Chords.ordered(parents, np.vstack([self.chords.ends, end]), self.chords.top)
        return Example(chords, np.append(self.territories, territory)[order])

    def stem(self, code: str) -> int:
        """A bronchus's main stem, or the root if it has none."""
        return next(iter(stems(self.chords, WITHIN[self.territories, NUMBER[code]])), 0)

    def central(self, count: int) -> "Example":
        chords = self.chords
        return self.pruned(most_central(chords.parents, chords.reach, chords.depths, count))


def augmented(example: Example, rng: Random) -> Example:
    """The example must be in atlas space, and stays close to it."""
    for change, chance in (
        (_with_tracheal_bronchus, 0.03),
        (_shallower, 0.5),
        (_down_to_subsegments, 0.15),
        (_with_stunted_part, 0.35),
        (_resected, 0.1),
        (_cut_short, 0.04),
        (_fragment, 0.08),
        (_thinned, 1.0),
        (_with_spur, 0.15),
        (_with_spur, 0.05),
        (_with_short_branches_collapsed, 0.3),
    ):
        if rng.random() < chance and len((changed := change(example, rng)).chords) > 2:
            example = changed
    return Example(warped(example.chords, rng), example.territories)


def warped(chords: Chords, rng: Random, strength: float = STRENGTH) -> Chords:
    """Each subtree turned and each branch stretched a little, then the whole bent smoothly."""
    count = len(chords)
    freedom = strength * np.where(chords.reach < 0.2 * chords.reach[0], 1, 0.5)[:, None]  # central bronchi vary less
    spans = chords.ends - chords.starts
    turns = chords.above @ (freedom * rng.normal(0, 0.05, (count, 3)))
    spans = (spans + np.cross(turns, spans)) * np.exp(freedom * rng.normal(0, 0.15, (count, 1)))
    tips = chords.child_counts == 0
    spans[tips] *= rng.lognormal(-0.03, 0.25, (tips.sum(), 1))  # a segmentation may stop anywhere along them
    ends = chords.ends[0] + chords.above @ spans - spans[0]
    waves = np.sin(ends @ rng.normal(0, 1 / 45, (3, 3)) + rng.uniform(0, 2 * np.pi, 3))
    ends += strength * (waves @ rng.normal(0, 2.5, (3, 3)) + rng.normal(0, 0.7, (count, 3)))
    top = ends[0] - spans[0] * rng.uniform(0.05, 1.6)  # scans start anywhere between the larynx and the carina
    shear = np.eye(3) + strength * (np.diag(rng.normal(0, 0.08, 3)) + rng.normal(0, 0.03, (3, 3)))
    return Chords(chords.parents, ends, top).moved(shear @ tilt(rng, 3 * strength), strength * rng.normal(0, 2, 3))


def scrambled(chords: Chords, rng: Random) -> Chords:
    """No airway tree: rooted at a tip, warped past all likeness, or grown downwards at random."""
    if rng.random() < 0.35:
        return _rooted_at(chords, int(rng.choice(np.flatnonzero(chords.child_counts == 0))))
    if rng.random() < 0.3:
        return warped(chords, rng, strength=rng.uniform(8, 14))
    depths = chords.depths[:, None] - 1
    headings = unit(
        chords.above @ (depths.clip(max=1) * rng.normal(0, rng.uniform(0.2, 1), (len(chords), 3))) - [0, 0, 1]
    )
    spans = headings * rng.uniform(0.6, 0.95) ** depths * rng.lognormal(0, rng.uniform(0, 0.5), depths.shape)
    return Chords(chords.parents, chords.above @ spans, np.zeros(3)).moved(40 * np.eye(3))


def _rooted_at(chords: Chords, tip: int) -> Chords:
    path = chords.ancestry[tip][chords.ancestry[tip] >= 0]  # these branches are turned around
    below = np.full(len(chords) + 1, -1)
    below[path[1:]] = path[:-1]
    parents = np.where(below[chords.parents] >= 0, below[chords.parents], chords.parents)
    ends = chords.ends.copy()
    parents[path], ends[path] = below[path], chords.starts[path]
    return Chords.ordered(parents, ends, chords.ends[tip])[0]


def tilt(rng: Random, degrees: float) -> Floats:
    """A random rotation with this standard deviation about each axis."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(rng.normal(0, degrees, 3), degrees=True).as_matrix()


def _shallower(example: Example, rng: Random) -> Example:
    chords = example.chords
    size = chords.reach * rng.lognormal(0, 0.4, len(chords))
    least = min(np.quantile(size, rng.uniform(0, 0.97)), size[0])
    keep = size >= least
    if rng.random() < 0.6:  # some segmenters stop at a fork, others follow its larger child
        keep |= size[chords.parents] >= 2.5 * least
    return example.pruned(keep)


def _down_to_subsegments(example: Example, rng: Random) -> Example:
    segments = SEGMENT_OF[example.territories]
    in_subsegment = (segments >= 0) & (segments != example.territories)
    return example.pruned(~np.append(in_subsegment, False)[example.chords.parents])


def _with_stunted_part(example: Example, rng: Random) -> Example:
    """One lobe or segment followed for only a few generations, as in a collapsed or poorly aerated part of the lung."""
    inside = WITHIN[example.territories, NUMBER[rng.choice([*LOBES, "RML", "Lingula", "LUD", "RB6", "LB6"])]]
    return example.pruned(example.chords.above @ inside <= rng.integers(1, 5))


def _resected(example: Example, rng: Random) -> Example:
    """A lobe or a lung removed, with or without a stump."""
    removed = WITHIN[example.territories, NUMBER[rng.choice(["RMB", "LMB", *LOBES])]]
    if rng.random() < 0.4:
        removed &= removed[example.chords.parents]
    return example.pruned(~removed)


def _fragment(example: Example, rng: Random) -> Example:
    """A mask of one lung or less. Such a tree is hard to place in atlas space, so it is trained on out of place."""
    stem = example.stem(rng.choice(_FRAGMENTS))
    part = example.only(example.chords.subtree(stem))
    chords = Chords(part.chords.parents, part.chords.ends, example.chords.starts[stem])
    centre, size = chords.ends.mean(axis=0), rng.lognormal(0, 0.15)
    return Example(chords.moved(size * np.eye(3), (1 - size) * centre + rng.normal(0, 6, 3)), part.territories)


def _cut_short(example: Example, rng: Random) -> Example:
    """A scan that ends above the lung bases."""
    chords = example.chords
    floor = chords.ends[0, 2] - rng.uniform(15, 80)
    drops = (chords.starts[:, 2] - chords.ends[:, 2]).clip(min=1e-6)
    inside = np.where(chords.ends[:, 2] < floor, (chords.starts[:, 2] - floor) / drops, 1).clip(0, 1)
    cut = Chords(chords.parents, chords.starts + inside[:, None] * (chords.ends - chords.starts), chords.top)
    return Example(cut, example.territories).pruned(chords.starts[:, 2] > floor)


def _thinned(example: Example, rng: Random) -> Example:
    """A few small subtrees missed, as when they are plugged."""
    chords = example.chords
    return example.pruned((rng.random(len(chords)) > 0.03) | (chords.reach >= 0.04 * chords.reach[0]))


def _with_short_branches_collapsed(example: Example, rng: Random) -> Example:
    chords = example.chords
    keep = (chords.child_counts == 0) | (chords.lengths > rng.uniform(2, 7, len(chords)))
    keep[0] = True
    return example.only(keep)


def _with_spur(example: Example, rng: Random) -> Example:
    central = (SEGMENT_OF[example.territories] < 0) & (example.chords.child_counts > 0)
    central[0] = True
    branch = int(rng.choice(np.flatnonzero(central)))
    divided, upper = _divided(example, branch, rng.uniform(0.2, 0.8))
    end = divided.chords.ends[upper] + unit(rng.normal(size=3)) * rng.uniform(4, 12)
    return divided.with_branch(upper, end, example.territories[branch], [])


def _with_tracheal_bronchus(example: Example, rng: Random) -> Example:
    """The right upper lobe, or its apical segment, made to arise from the trachea."""
    divided, upper = _divided(example, 0, rng.uniform(0.65, 0.95))
    stem = divided.stem(rng.choice(["RUL", "RB1", "RB1"]))
    if not stem or divided.territories[0] != TRACHEA:
        return example
    chords = divided.chords
    parents = np.where(np.arange(len(chords)) == stem, upper, chords.parents)
    lift = np.outer(chords.subtree(stem), [-3, 0, 6]) * rng.random()
    return Example(Chords(parents, chords.ends + lift, chords.top), divided.territories)


def _divided(example: Example, branch: int, fraction: float) -> tuple[Example, int]:
    """A branch cut in two, and the index of the upper piece."""
    chords = example.chords
    cut = chords.starts[branch] + fraction * (chords.ends[branch] - chords.starts[branch])
    divided = example.with_branch(chords.parents[branch], cut, example.territories[branch], [branch])
    return divided, int(np.linalg.norm(divided.chords.ends - cut, axis=1).argmin())
