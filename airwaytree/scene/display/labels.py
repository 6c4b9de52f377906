"""Where along its bronchus each name stands. Stems start close together, so at their middles names hide each other."""

import numpy as np

from airwaytree.arrays import Vectors
from airwaytree.scene.display.views import seen_from_front
from airwaytree.tree import Tree

FRACTIONS = np.linspace(0.1, 0.95, 18)  # short of the forks, where it would be unclear which bronchus is meant
ROUNDS = 6
TEXT_SCALE = 2.0
# At that scale, in heights of a large view. Slicer draws a label up and to the right of its point.
_HEIGHT, _MARGIN, _LETTER = 0.017, 0.0058, 0.0069
_OFF_MIDDLE = 0.02 * (FRACTIONS - 0.5) ** 2


def spread_out(tree: Tree, labels: dict[int, str]) -> dict[int, Vectors]:
    """A point on each labelled branch. Each label in turn moves to where it is least hidden, as seen from the front."""
    branches = sorted(labels)  # so that the places do not depend on the order of the names
    options = tree.points_at(FRACTIONS)[branches]
    corners = seen_from_front(tree.points, options)
    sizes = np.array([(_MARGIN + _LETTER * len(labels[branch]), _HEIGHT) for branch in branches])
    rows, chosen = np.arange(len(branches)), np.full(len(branches), _OFF_MIDDLE.argmin())
    for row in np.tile(rows, ROUNDS):
        own, others = corners[row, :, None], corners[rows, chosen][rows != row]
        shared = np.minimum(own + sizes[row], others + sizes[rows != row]) - np.maximum(own, others)
        hidden = (shared.clip(min=0) / sizes[row]).prod(axis=2)
        chosen[row] = ((hidden**2).sum(axis=1) + _OFF_MIDDLE).argmin()
    return dict(zip(branches, options[rows, chosen], strict=True))
