"""From a choice of stems to a point in tree-space: the leaf-labelled tree that the stems span."""

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.sketch import Sketch
from airwaytree.tree import Tree
from airwaytree.treespace import splits

LANDMARKS = 5  # along an edge, after the first, which is moved to the origin


class Spanner:
    """Holds the path from the root to each branch of one tree, so that many choices of stems are cheap."""

    def __init__(self, tree: Tree) -> None:
        above = Sketch.of(tree).above.toarray().astype(float)
        self._shared = (above * tree.lengths) @ above.T  # (B, B) how far two paths run together
        self._stride = self._shared.max() + 1  # the paths lie along one axis, this far apart
        paths, points = np.nonzero(above[:, tree.point_branches])
        from_root = (self._shared.diagonal() - tree.lengths)[tree.point_branches] + tree.arc
        self._positions = paths * self._stride + from_root[points]
        self._points = tree.points[points].T.copy()

    def shapes(self, stems: Indices) -> Floats:
        """(choices, splits, 15) from stems (choices, leaves). An edge is resampled after its branches are joined."""
        edges = splits(stems.shape[1])
        inside = np.array([[leaf in edge for leaf in range(stems.shape[1])] for edge in edges])
        via = stems[:, inside.argmax(axis=1)]  # (choices, splits) any stem below the edge
        shared = self._shared[via[:, :, None], stems[:, None, :]]
        first, last = np.where(inside, 0, shared).max(axis=2), np.where(inside, shared, np.inf).min(axis=2)
        exists = last > first + 1e-6
        wanted = np.linspace(first[exists], last[exists], LANDMARKS + 1, axis=1) + via[exists, None] * self._stride
        points = np.stack([np.interp(wanted, self._positions, axis) for axis in self._points], axis=-1)
        shapes = np.zeros((*exists.shape, 3 * LANDMARKS))
        shapes[exists] = (points[:, 1:] - points[:, :1]).reshape(-1, 3 * LANDMARKS)
        return shapes
