"""Curved, tapering tubes, and the room between them."""

from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit

STEP_MM = 1.0
TAPER = 0.06  # a tube starts this much wider than its mean radius, and ends this much narrower
BOW = 0.04  # the usual sideways bend, as a share of the length


@dataclass(frozen=True, eq=False)
class Tube:
    parent: int
    points: Vectors
    radii: Floats

    @property
    def heading(self) -> Vectors:
        return unit(self.points[-1] - self.points[0])


def curved_tube(parent: int, start: Vectors, end: Vectors, radius: float, random: np.random.Generator) -> Tube:
    length = float(np.linalg.norm(end - start))
    along = np.linspace(0, 1, int(length / STEP_MM) + 2)
    sideways = unit(np.cross(end - start, random.normal(size=3))) * BOW * min(length, 40) * random.uniform(0.5, 1.5)
    points = start + np.outer(along, end - start) + np.outer(4 * along * (1 - along), sideways)
    points[-1] = end
    return Tube(parent, points, radius * (1 + TAPER * (1 - 2 * along)))


def clearance(tube: Tube, points: Vectors, radii: Floats) -> float:
    """The least distance from the tube's wall to these balls; negative where they overlap."""
    from scipy.spatial.distance import cdist

    return float((cdist(tube.points, points) - tube.radii[:, None] - radii).min(initial=np.inf))
