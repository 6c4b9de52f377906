"""Turns one labelled tree into the many that users bring: shallower, bent, operated on, with false branches.

The chances and ranges are generous guesses, not fitted to anything. Lengths are millimetres in atlas space.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from airwaytree.arrays import Flags, Floats, Indices, Vectors, unit
from airwaytree.labeling.features import Chords, most_central
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.nomenclature import LOBES
from airwaytree.labeling.territories import NUMBER, SEGMENT_OF, TRACHEA, WITHIN, stems

Random = np.random.Generator

_FRAGMENTS = ("RMB", "LMB", "RMB", "LMB", "BI", "RLL", "RBT", "RUL", "LUL", "LLL", "LBT")
# What is resected or collapses, with relative chances: lobes, two lobes, lungs, and the usual segmentectomies.
_LOST = {"RUL": 5, "RML": 2, "RLL": 3, "LUL": 4, "LLL": 5, "RUL RML": 1.5, "BI": 1.5, "RMB": 2, "LMB": 2}
_LOST |= dict.fromkeys(("LUD", "Lingula", "RB6", "LB6", "RBT", "LBT"), 0.25)
# How many degrees each part may turn. The middle lobe hangs by its bronchus alone, and moves the most.
_MOBILITY = {"RUL": 45, "RML": 75, "RLL": 35, "LUL": 50, "LLL": 50, "LUD": 20, "Lingula": 35, "RB6": 25, "LB6": 25}


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled tree in the form that the networks see."""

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

    def central(self, count: int) -> "Example":
        chords = self.chords
        return self.pruned(most_central(chords.parents, chords.reach, chords.depths, count))

    def with_ends(self, ends: Vectors) -> "Example":
        return Example(replace(self.chords, ends=ends), self.territories)

    def with_branch(self, parent: int, end: Vectors, radius: float, territory: int, adopts: list[int]) -> "Example":
        """One more branch, which becomes the parent of the branches in `adopts`."""
        old = self.chords
        parents = np.append(old.parents, parent)
        parents[adopts] = len(old)
        chords, order = Chords(parents, np.vstack([old.ends, end]), old.top, np.append(old.radii, radius)).ordered()
        return Example(chords, np.append(self.territories, territory)[order])

    def inside(self, *codes: str) -> Flags:
        return np.any(WITHIN[:, [NUMBER[code] for code in codes]], axis=1).take(self.territories)

    def stem(self, code: str) -> int:
        """A bronchus's main stem, or the root if it has none."""
        return next(iter(stems(self.chords, self.inside(code))), 0)


def augmented(example: Example, rng: Random, surgery: float) -> Example:
    """The example must be in atlas space, and stays close to it. `surgery` is the chance that it loses a part."""
    for change, chance in (
        (_with_tracheal_bronchus, 0.03),
        (_operated_on, surgery),
        (_with_missed_part, 0.1),
        (_widest_only, 0.5),  # such trees are the hardest to name, and cost little to train on
        (_shallower, 0.4),
        (_down_to_subsegments, 0.12),
        (_with_stunted_part, 0.3),
        (_cut_short, 0.03),
        (_fragment, 0.06),
        (_thinned, 1.0),
        (_with_spur, 0.15),
        (_with_spur, 0.05),
        (_with_short_branches_collapsed, 0.2),
    ):
        too_small = change in (_shallower, _fragment) and len(example.chords) < 60
        if rng.random() < chance and not too_small and len((changed := change(example, rng)).chords) > 2:
            example = changed
    return Example(_with_other_calibre(_warped(example.chords, rng, rng.uniform(0.8, 1.7)), rng), example.territories)


def scrambled(chords: Chords, rng: Random) -> Chords:
    """No human airway tree, with as many branches: an animal's, rooted at a tip, warped, or grown at random."""
    if len(chords) > 20 and rng.random() < 0.3:
        return _monopodial(len(chords), rng)
    if rng.random() < 0.35:
        return _rooted_at(chords, int(rng.choice(np.flatnonzero(chords.child_counts == 0))))
    if rng.random() < 0.3:
        return _warped(chords, rng, strength=rng.uniform(8, 14))
    depths = chords.depths[:, None] - 1
    turns = depths.clip(max=1) * rng.normal(0, rng.uniform(0.2, 1), (len(chords), 3))
    lengths = 40 * rng.uniform(0.6, 0.95) ** depths * rng.lognormal(0, rng.uniform(0, 0.5), depths.shape)
    return replace(chords, ends=chords.above @ (unit(chords.above @ turns - [0, 0, 1]) * lengths), top=np.zeros(3))


def tilt(rng: Random, degrees: float) -> Floats:
    """A random rotation with this standard deviation about each axis."""
    return Rotation.from_rotvec(rng.normal(0, degrees, 3), degrees=True).as_matrix()


def _warped(chords: Chords, rng: Random, strength: float) -> Chords:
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
    top = ends[0] - spans[0] * rng.uniform(0.05, 1.6) + rng.normal(0, 2, 3)  # anywhere from the larynx to the carina
    shear = np.eye(3) + strength * (np.diag(rng.normal(0, 0.08, 3)) + rng.normal(0, 0.03, (3, 3)))
    return replace(chords, ends=ends, top=top).moved(shear @ tilt(rng, 3 * strength), strength * rng.normal(0, 2, 3))


def _with_other_calibre(chords: Chords, rng: Random) -> Chords:
    """Segmenters draw the lumen wider or narrower, or with its wall. Some bronchi are narrowed, and some trees have no
    radii."""
    wall = rng.uniform(0, 2.6) if rng.random() < 0.3 else rng.normal(0, 0.15)
    radii = (chords.radii + wall).clip(min=0.3) * rng.lognormal(
        rng.normal(0, 0.12), rng.uniform(0.02, 0.1), len(chords)
    )
    radii[chords.child_counts == 0] *= rng.uniform(0.8, 1.05)  # a tip is rounded off
    radii[rng.random(len(chords)) < 0.01] *= rng.uniform(0.4, 0.8)
    return replace(chords, radii=radii * (np.nan if rng.random() < 0.08 else 1))


def _operated_on(example: Example, rng: Random) -> Example:
    """A part resected, blocked or collapsed, and the rest of the lungs moved into the space."""
    chances = np.array(list(_LOST.values()))
    codes = rng.choice(list(_LOST), p=chances / chances.sum()).split()
    lost = example.inside(*codes)
    if not lost.any() or lost[1:].all():
        return example
    whole_lung = codes[0] in ("RMB", "LMB")
    example = _shifted(example, lost, rng) if whole_lung else _swung(example, lost, rng)
    chords, first = example.chords, stems(example.chords, lost)[0]
    ends, keep, kind = chords.ends.copy(), ~lost, rng.random()
    if kind < 0.1 and not whole_lung:  # collapsed towards the hilum, with its first bronchi still open
        ends[lost] += (chords.starts[first] - ends[lost]) * rng.uniform(0.1, 0.5)
        keep |= chords.above @ lost <= rng.integers(2, 4)
    elif kind < 0.5:  # a stump
        ends[first] = chords.starts[first] + (ends[first] - chords.starts[first]) * rng.uniform(0.35, 1.1)
        keep[first] = True
    elif kind < 0.85 and whole_lung:  # no stump, but extraction found the carina all the same
        return example.only(~(chords.above @ lost > 0))
    return example.with_ends(ends).pruned(keep)


def _swung(example: Example, lost: Flags, rng: Random) -> Example:
    """The rest of that lung turns towards the empty space: as one, and then each of its parts about its own origin."""
    chords = example.chords
    space, ends = chords.ends[lost].mean(axis=0), chords.ends.copy()
    main = example.stem("RMB" if example.inside("RMB")[lost].any() else "LMB")
    rest = chords.subtree(main) & ~lost
    room = 0 if rng.random() < 0.12 else min(1, 6 * lost.sum() / max(rest.sum(), 1))

    def turn(moving: Flags, pivot: Vectors, most_degrees: float) -> None:
        heading, goal = unit(ends[moving].mean(axis=0) - pivot), unit(space - pivot)
        most = min(np.radians(most_degrees), 0.85 * np.arccos(np.clip(heading @ goal, -1, 1)))
        axis = unit(unit(np.cross(heading, goal)) + rng.normal(0, 0.25, 3))
        ends[moving] = pivot + Rotation.from_rotvec(room * rng.uniform(0, most) * axis).apply(ends[moving] - pivot)

    if not main or not rest[main]:
        return example
    turn(rest, chords.starts[main] + rng.uniform(0.4, 1) * (ends[main] - chords.starts[main]), rng.choice([15, 50]))
    for code, most_degrees in _MOBILITY.items():
        if rest[stem := example.stem(code)]:
            turn(chords.subtree(stem) & ~lost, ends[chords.parents[stem]].copy(), most_degrees)
    ends[rest] = ends[main] + (ends[rest] - ends[main]) * (1 + room * rng.uniform(0, 0.25))  # and it expands
    gaps = np.linalg.norm(ends[rest] - space, axis=1, keepdims=True)
    ends[rest] += (space - ends[rest]) * np.exp(-gaps / 60) * room * rng.uniform(0, 0.35)  # most where it is nearest
    return example.with_ends(ends)


def _shifted(example: Example, lost: Flags, rng: Random) -> Example:
    """Without one lung the mediastinum moves over, and the other lung turns after it about the carina."""
    ends = example.chords.ends
    side = np.sign(ends[lost, 0].mean() - ends[0, 0])
    lean = Rotation.from_euler("y", -side * rng.uniform(-3, 28), degrees=True).as_matrix()
    return example.with_ends(ends[0] + (ends - ends[0]) @ (tilt(rng, 7) @ lean).T)


def _monopodial(count: int, rng: Random) -> Chords:
    """As in rodents, pigs and dogs: each airway runs on past its much smaller side branches."""
    parents, sizes, headings = [-1], [1.0], [np.array([0, 0, -1.0])]
    tips, onward, aside = [0], rng.uniform(0.8, 0.95), rng.uniform(0.4, 0.7)
    while len(parents) < count:
        tips.remove(tip := max(tips, key=sizes.__getitem__))
        across = unit(np.cross(headings[tip], rng.normal(size=3)))
        children = [(onward, rng.uniform(0, 0.25) * across), (aside, -rng.uniform(0.8, 2.5) * across)]
        for share, turn in (
            children if tip else [(0.8, side * rng.uniform(0.3, 0.8) * np.eye(3)[0]) for side in (-1, 1)]
        ):
            tips.append(len(parents))
            parents.append(tip)
            sizes.append(sizes[tip] * share * rng.lognormal(0, 0.1))
            headings.append(unit(headings[tip] + turn))
    radii = 5 * np.array(sizes[:count])
    spans = np.array(headings[:count]) * (4 * radii * rng.lognormal(0, 0.3, count))[:, None]
    spans[1:3] *= rng.uniform(1, 2.5, (2, 1))  # the main bronchi
    shape = Chords(np.array(parents[:count]), spans, np.zeros(3), radii * (np.nan if rng.random() < 0.2 else 1))
    return replace(shape, ends=shape.above @ spans)


def _rooted_at(chords: Chords, tip: int) -> Chords:
    path = chords.ancestry[tip][chords.ancestry[tip] >= 0]  # these branches are turned around
    below = np.full(len(chords) + 1, -1)
    below[path[1:]] = path[:-1]
    parents = np.where(below[chords.parents] >= 0, below[chords.parents], chords.parents)
    ends = chords.ends.copy()
    parents[path], ends[path] = below[path], chords.starts[path]
    return Chords(parents, ends, chords.ends[tip], chords.radii).ordered()[0]


def _shallower(example: Example, rng: Random, most: float = 0.9, least: float = 0.0) -> Example:
    """A segmenter finds the wider bronchi, which carry the larger subtrees. It never misses a stump."""
    chords = example.chords
    size = np.fmax(chords.reach, 4 * chords.radii**3) * rng.lognormal(0, 0.4, len(chords))
    cut = min(np.quantile(size, rng.uniform(least, most)), size[0])
    keep = size >= cut
    if rng.random() < 0.6:  # some segmenters stop at a fork, others follow its larger child
        keep |= size[chords.parents] >= 2.5 * cut
    return example.pruned(keep)


def _down_to_subsegments(example: Example, rng: Random) -> Example:
    segments = SEGMENT_OF[example.territories]
    in_subsegment = (segments >= 0) & (segments != example.territories)
    return example.pruned(~np.append(in_subsegment, False)[example.chords.parents])


def _widest_only(example: Example, rng: Random) -> Example:
    """The first few generations, as a threshold or a thick-slice scan gives them."""
    if rng.random() < 0.15:
        return example.pruned(example.chords.depths <= rng.integers(2, 6))
    return _shallower(example, rng, most=0.985, least=0.83)


def _with_missed_part(example: Example, rng: Random) -> Example:
    return example.pruned(~example.inside(rng.choice(["RUL", "RML", "RML", "LUD", "Lingula", "RB6", "LB6"])))


def _with_stunted_part(example: Example, rng: Random) -> Example:
    """One lobe or segment followed for only a few generations, as in a poorly aerated part of the lung."""
    inside = example.inside(rng.choice([*LOBES, "RML", "Lingula", "LUD", "RB6", "LB6"]))
    return example.pruned(example.chords.above @ inside <= rng.integers(1, 5))


def _fragment(example: Example, rng: Random) -> Example:
    """A mask of one lung or less. Such a tree is hard to place in atlas space, so it is trained on out of place."""
    stem = example.stem(rng.choice(_FRAGMENTS))
    part = example.only(example.chords.subtree(stem))
    chords = replace(part.chords, top=example.chords.starts[stem])
    centre, size = chords.ends.mean(axis=0), rng.lognormal(0, 0.15)
    return Example(chords.moved(size * np.eye(3), (1 - size) * centre + rng.normal(0, 6, 3)), part.territories)


def _cut_short(example: Example, rng: Random) -> Example:
    """A scan that ends above the lung bases."""
    starts, ends = example.chords.starts, example.chords.ends
    floor = ends[0, 2] - rng.uniform(15, 80)
    drops = (starts[:, 2] - ends[:, 2]).clip(min=1e-6)
    inside = np.where(ends[:, 2] < floor, (starts[:, 2] - floor) / drops, 1).clip(0, 1)
    return example.with_ends(starts + inside[:, None] * (ends - starts)).pruned(starts[:, 2] > floor)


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
    radius = example.chords.radii[branch] * rng.uniform(0.15, 0.6)
    return divided.with_branch(upper, end, radius, example.territories[branch], [])


def _with_tracheal_bronchus(example: Example, rng: Random) -> Example:
    """The right upper lobe, or its apical segment, made to arise from the trachea."""
    divided, upper = _divided(example, 0, rng.uniform(0.65, 0.95))
    chords, stem = divided.chords, divided.stem(rng.choice(["RUL", "RB1", "RB1"]))
    if not stem or divided.territories[0] != TRACHEA:
        return example
    parents = np.where(np.arange(len(chords)) == stem, upper, chords.parents)
    lift = np.outer(chords.subtree(stem), [-3, 0, 10]) * rng.random()
    moved = Example(replace(chords, parents=parents, ends=chords.ends + lift), divided.territories)
    return moved.only(moved.chords.child_counts != 1)


def _divided(example: Example, branch: int, fraction: float) -> tuple[Example, int]:
    """A branch cut in two, and the index of the upper piece."""
    chords = example.chords
    cut = chords.starts[branch] + fraction * (chords.ends[branch] - chords.starts[branch])
    radius, territory = chords.radii[branch], example.territories[branch]
    divided = example.with_branch(chords.parents[branch], cut, radius, territory, [branch])
    return divided, int(np.linalg.norm(divided.chords.ends - cut, axis=1).argmin())
