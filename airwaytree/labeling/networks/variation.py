"""Turns one labelled tree into the many that users bring: shallower, bent, operated on, with false branches."""

import numpy as np

from airwaytree.arrays import Floats, unit
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.nomenclature import LOBES
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import NUMBER, SEGMENT_OF, TRACHEA, WITHIN

Random = np.random.Generator
STRENGTH = 1.5
_FRAGMENTS = ("RMB", "LMB", "RMB", "LMB", "BI", "RLL", "RBT", "RUL", "LUL", "LLL", "LBT")


def varied(example: Example, rng: Random) -> Example:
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
        if rng.random() < chance and len((changed := change(example, rng)).sketch) > 2:
            example = changed
    return Example(warped(example.sketch, rng), example.territories)


def warped(sketch: Sketch, rng: Random, strength: float = STRENGTH) -> Sketch:
    """Each subtree turned and each branch stretched a little, then the whole bent smoothly."""
    count = len(sketch)
    freedom = strength * np.where(sketch.reach < 0.2 * sketch.reach[0], 1, 0.5)[:, None]  # central bronchi vary less
    chords = sketch.ends - sketch.starts
    turns = sketch.above @ (freedom * rng.normal(0, 0.05, (count, 3)))
    chords = (chords + np.cross(turns, chords)) * np.exp(freedom * rng.normal(0, 0.15, (count, 1)))
    tips = sketch.child_counts == 0
    chords[tips] *= rng.lognormal(-0.03, 0.25, (tips.sum(), 1))  # a segmentation may stop anywhere along them
    ends = sketch.ends[0] + sketch.above @ chords - chords[0]
    waves = np.sin(ends @ rng.normal(0, 1 / 45, (3, 3)) + rng.uniform(0, 2 * np.pi, 3))
    ends += strength * (waves @ rng.normal(0, 2.5, (3, 3)) + rng.normal(0, 0.7, (count, 3)))
    top = ends[0] - chords[0] * rng.uniform(0.05, 1.6)  # scans start anywhere between the larynx and the carina
    shear = np.eye(3) + strength * (np.diag(rng.normal(0, 0.08, 3)) + rng.normal(0, 0.03, (3, 3)))
    return Sketch(sketch.parents, ends, top).moved(shear @ tilt(rng, 3 * strength), strength * rng.normal(0, 2, 3))


def scrambled(sketch: Sketch, rng: Random) -> Sketch:
    """No airway tree: rooted at a tip, warped past all likeness, or grown downwards at random."""
    if rng.random() < 0.35:
        return _rooted_at(sketch, int(rng.choice(np.flatnonzero(sketch.child_counts == 0))))
    if rng.random() < 0.3:
        return warped(sketch, rng, strength=rng.uniform(8, 14))
    depths = sketch.depths[:, None] - 1
    headings = unit(
        sketch.above @ (depths.clip(max=1) * rng.normal(0, rng.uniform(0.2, 1), (len(sketch), 3))) - [0, 0, 1]
    )
    chords = headings * rng.uniform(0.6, 0.95) ** depths * rng.lognormal(0, rng.uniform(0, 0.5), depths.shape)
    return Sketch(sketch.parents, sketch.above @ chords, np.zeros(3)).moved(40 * np.eye(3))


def _rooted_at(sketch: Sketch, tip: int) -> Sketch:
    path = sketch.ancestry[tip][sketch.ancestry[tip] >= 0]  # these branches are turned around
    below = np.full(len(sketch) + 1, -1)
    below[path[1:]] = path[:-1]
    parents = np.where(below[sketch.parents] >= 0, below[sketch.parents], sketch.parents)
    ends = sketch.ends.copy()
    parents[path], ends[path] = below[path], sketch.starts[path]
    return Sketch.ordered(parents, ends, sketch.ends[tip])[0]


def tilt(rng: Random, degrees: float) -> Floats:
    """A random rotation with this standard deviation about each axis."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(rng.normal(0, degrees, 3), degrees=True).as_matrix()


def _shallower(example: Example, rng: Random) -> Example:
    sketch = example.sketch
    size = sketch.reach * rng.lognormal(0, 0.4, len(sketch))
    least = min(np.quantile(size, rng.uniform(0, 0.97)), size[0])
    keep = size >= least
    if rng.random() < 0.6:  # some segmenters stop at a fork, others follow its larger child
        keep |= size[sketch.parents] >= 2.5 * least
    return example.pruned(keep)


def _down_to_subsegments(example: Example, rng: Random) -> Example:
    segments = SEGMENT_OF[example.territories]
    in_subsegment = (segments >= 0) & (segments != example.territories)
    return example.pruned(~np.append(in_subsegment, False)[example.sketch.parents])


def _with_stunted_part(example: Example, rng: Random) -> Example:
    """One lobe or segment followed for only a few generations, as in a collapsed or poorly aerated part of the lung."""
    inside = WITHIN[example.territories, NUMBER[rng.choice([*LOBES, "RML", "Lingula", "LUD", "RB6", "LB6"])]]
    return example.pruned(example.sketch.above @ inside <= rng.integers(1, 5))


def _resected(example: Example, rng: Random) -> Example:
    """A lobe or a lung removed, with or without a stump."""
    removed = WITHIN[example.territories, NUMBER[rng.choice(["RMB", "LMB", *LOBES])]]
    if rng.random() < 0.4:
        removed &= removed[example.sketch.parents]
    return example.pruned(~removed)


def _fragment(example: Example, rng: Random) -> Example:
    """A mask of one lung or less. Such a tree is hard to place in atlas space, so it is taught out of place."""
    stem = example.stem(NUMBER[rng.choice(_FRAGMENTS)]) or 0
    part = example.only(example.sketch.subtree(stem))
    sketch = Sketch(part.sketch.parents, part.sketch.ends, example.sketch.starts[stem])
    centre, size = sketch.ends.mean(axis=0), rng.lognormal(0, 0.15)
    return Example(sketch.moved(size * np.eye(3), (1 - size) * centre + rng.normal(0, 6, 3)), part.territories)


def _cut_short(example: Example, rng: Random) -> Example:
    """A scan that ends above the lung bases."""
    sketch = example.sketch
    floor = sketch.ends[0, 2] - rng.uniform(15, 80)
    drops = (sketch.starts[:, 2] - sketch.ends[:, 2]).clip(min=1e-6)
    inside = np.where(sketch.ends[:, 2] < floor, (sketch.starts[:, 2] - floor) / drops, 1).clip(0, 1)
    cut = Sketch(sketch.parents, sketch.starts + inside[:, None] * (sketch.ends - sketch.starts), sketch.top)
    return Example(cut, example.territories).pruned(sketch.starts[:, 2] > floor)


def _thinned(example: Example, rng: Random) -> Example:
    """A few small subtrees missed, as when they are plugged."""
    sketch = example.sketch
    return example.pruned((rng.random(len(sketch)) > 0.03) | (sketch.reach >= 0.04 * sketch.reach[0]))


def _with_short_branches_collapsed(example: Example, rng: Random) -> Example:
    sketch = example.sketch
    keep = (sketch.child_counts == 0) | (sketch.lengths > rng.uniform(2, 7, len(sketch)))
    keep[0] = True
    return example.only(keep)


def _with_spur(example: Example, rng: Random) -> Example:
    central = (SEGMENT_OF[example.territories] < 0) & (example.sketch.child_counts > 0)
    central[0] = True
    branch = int(rng.choice(np.flatnonzero(central)))
    divided, upper = _divided(example, branch, rng.uniform(0.2, 0.8))
    end = divided.sketch.ends[upper] + unit(rng.normal(size=3)) * rng.uniform(4, 12)
    return divided.with_branch(upper, end, example.territories[branch], [])


def _with_tracheal_bronchus(example: Example, rng: Random) -> Example:
    """The right upper lobe, or its apical segment, made to arise from the trachea."""
    divided, upper = _divided(example, 0, rng.uniform(0.65, 0.95))
    stem = divided.stem(NUMBER[rng.choice(["RUL", "RB1", "RB1"])])
    if not stem or divided.territories[0] != TRACHEA:
        return example
    sketch = divided.sketch
    parents = np.where(np.arange(len(sketch)) == stem, upper, sketch.parents)
    lift = np.outer(sketch.subtree(stem), [-3, 0, 6]) * rng.random()
    return Example(Sketch(parents, sketch.ends + lift, sketch.top), divided.territories)


def _divided(example: Example, branch: int, fraction: float) -> tuple[Example, int]:
    """A branch cut in two, and the index of the upper piece."""
    sketch = example.sketch
    cut = sketch.starts[branch] + fraction * (sketch.ends[branch] - sketch.starts[branch])
    divided = example.with_branch(sketch.parents[branch], cut, example.territories[branch], [branch])
    return divided, int(np.linalg.norm(divided.sketch.ends - cut, axis=1).argmin())
