"""Airways and vessels as chains of tubes, from which synthetic CTs are drawn."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.segmentation.grids import box
from airwaytree.tree import Tree

LINK_MM = 4.0  # short enough to follow a bronchus's curve


class Tubes(NamedTuple):
    """Each point is joined to its parent by a round-ended tube. Point 0 is its own parent."""

    points: Vectors
    radii: Floats
    parents: Indices

    @property
    def headings(self) -> Vectors:
        return unit(self.points - self.points[self.parents])

    @property
    def tips(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.points)), self.parents)


def tubes_of(tree: Tree) -> Tubes:
    kept, parents = [0], [0]
    ends: list[int] = []
    for branch, parent in enumerate(tree.parents.tolist()):
        span, last = tree.span(branch), ends[parent] if branch else 0
        count = int(tree.lengths[branch] / LINK_MM) + 2
        for point in np.linspace(span.start, span.stop - 1, count)[1:].round().astype(int).tolist():
            parents.append(last)
            last = len(kept)
            kept.append(point)
        ends.append(last)
    return Tubes(tree.points[kept], tree.radii[kept], np.array(parents))


def with_twigs(tubes: Tubes, buds: Indices, generations: int, random: np.random.Generator) -> Tubes:
    """The tubes, with ever thinner forks grown at random from these points."""
    for _ in range(generations):
        ahead = tubes.headings[buds]
        aside = unit(np.cross(ahead, random.normal(size=ahead.shape)))
        turns = random.uniform(0.1, 1.2, (2, len(buds), 1))
        headings = unit(np.concatenate([ahead + turns[0] * aside, ahead - turns[1] * aside]))
        parents = np.tile(buds, 2)
        points = tubes.points[parents] + headings * random.uniform(4, 10, (len(parents), 1))
        radii = tubes.radii[parents].clip(max=1.1) * random.uniform(0.65, 0.9, len(parents))
        buds = len(tubes.points) + np.arange(len(parents))
        tubes = Tubes(np.vstack([tubes.points, points]), np.r_[tubes.radii, radii], np.r_[tubes.parents, parents])
    return tubes


def arteries_beside(airways: Tubes, random: np.random.Generator) -> Tubes:
    """An artery of about its own width along each airway, winding slowly around it."""
    waves = np.sin(airways.points @ random.normal(0, 0.04, (3, 5)) + random.uniform(0, 7, 5))
    radii = (0.25 + airways.radii.clip(max=5)) * (1.05 + 0.3 * waves[:, 3])
    apart = airways.radii + wall_mm(airways.radii) + radii + 0.5 * waves[:, 4]
    return Tubes(
        airways.points + unit(np.cross(airways.headings, waves[:, :3])) * apart[:, None], radii, airways.parents
    )


def wall_mm(radii: Floats) -> Floats:
    """A usual wall for a lumen of this radius."""
    return np.minimum(0.2 + 0.25 * radii, 1.6)


def distances(tubes: Tubes, shape: Indices, steps: Floats, reach: float) -> tuple[Floats, Floats]:
    """For each voxel, the mm to the nearest tube's surface (negative inside, `reach` at most) and that tube's radius.

    Voxel (a, b, c) lies at the point (a, b, c) * steps.
    """
    nearest, radius = np.full(shape, reach, np.float32), np.zeros(shape, np.float32)
    points, radii = tubes.points.astype(np.float32), tubes.radii.astype(np.float32)
    starts, margins = points[tubes.parents], np.maximum(radii, radii[tubes.parents])[:, None] + reach
    lows = np.ceil((np.minimum(points, starts) - margins) / steps).astype(int).clip(0, shape)
    highs = np.ceil((np.maximum(points, starts) + margins) / steps).astype(int).clip(0, shape)
    axes = [np.arange(count, dtype=np.float32) * np.float32(step) for count, step in zip(shape, steps, strict=True)]
    for n in np.flatnonzero((highs > lows).all(axis=1)).tolist():
        around, start, chord = box(lows[n], highs[n]), starts[n], points[n] - starts[n]
        a, b, c = (axis[span] - origin for axis, span, origin in zip(axes, around, start, strict=True))
        a, b = a[:, None, None], b[:, None]
        squared_length = chord @ chord + np.float32(1e-6)
        projected = a * chord[0] + b * chord[1] + c * chord[2]
        along = (projected / squared_length).clip(0, 1)
        own_radius = radii[tubes.parents[n]] + along * (radii[n] - radii[tubes.parents[n]])
        own = np.sqrt(np.abs(a * a + b * b + c * c + along * (along * squared_length - 2 * projected))) - own_radius
        np.copyto(radius[around], own_radius, where=own < nearest[around])
        np.minimum(nearest[around], own, out=nearest[around])
    return nearest, radius
