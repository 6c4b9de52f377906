"""Atlas trees drawn from population statistics, so that an atlas holds no individual's tree."""

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.shapes import LANDMARKS

MIN_GROUP = 5  # statistics of fewer subjects would come too close to one of them
DRAWS = 80


def drawn_like(shapes: Floats, subjects: np.ndarray, rng: np.random.Generator) -> Floats:
    """Trees with the topologies of `shapes` (trees, splits, 15), in their proportions.

    Each edge is its topology's mean edge, with its end moved by a Gaussian of the spread seen along each axis.
    """
    _, topologies = np.unique(shapes.any(axis=2), axis=0, return_inverse=True)
    along = np.arange(1, LANDMARKS + 1)[:, None] / LANDMARKS
    drawn = [shapes[:0]]
    for topology in range(topologies.max() + 1):
        members = topologies.ravel() == topology
        if len(set(subjects[members])) >= MIN_GROUP:
            group = shapes[members].reshape(members.sum(), -1, LANDMARKS, 3)
            count = max(1, round(DRAWS * members.mean()))
            moves = group[:, :, -1:].std(axis=0) * rng.normal(size=(count, group.shape[1], 1, 3))
            drawn.append((group.mean(axis=0) + along * moves).reshape(count, *shapes.shape[1:]))
    return np.concatenate(drawn)
