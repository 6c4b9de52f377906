"""Where along its bronchus each name stands. Stems start close together, so at their middles names hide each other."""

import numpy as np

from airwaytree.arrays import Vectors
from airwaytree.tree import Tree

FRACTIONS = np.linspace(0.1, 0.9, 9)  # clear of the forks, where it would be unclear which bronchus is meant
LABEL_MM = (10.0, 5.0)  # about a label's width and height when the whole tree is in view
ROUNDS = 5
_OFF_MIDDLE = 0.1 * (FRACTIONS - 0.5) ** 2


def spread_out(tree: Tree, branches: list[int]) -> Vectors:
    """A point on each branch. Each in turn moves to where it overlaps the others least, as seen from the front."""
    order = np.sort(np.array(branches, dtype=int))  # so that a name's place does not depend on the names
    options = tree.points_at(FRACTIONS)[order]
    seen = options[:, :, [0, 2]] / LABEL_MM
    rows, chosen = np.arange(len(order)), np.full(len(order), _OFF_MIDDLE.argmin())
    for row in np.tile(rows, ROUNDS):
        others = seen[rows, chosen][rows != row]
        overlaps = (1 - np.abs(seen[row, :, None] - others)).clip(min=0).prod(axis=2)
        chosen[row] = ((overlaps**2).sum(axis=1) + _OFF_MIDDLE).argmin()
    return options[rows, chosen][np.searchsorted(order, branches)]
