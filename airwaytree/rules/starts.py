"""Random starting models."""

import numpy as np

from airwaytree.arrays import Degrees
from airwaytree.rules.em import with_moments
from airwaytree.rules.emissions import as_measured
from airwaytree.rules.model import RuleModel

_SAMPLE_SIZE = 2000
_CLUSTERING_ROUNDS = 3


def random_start(angles: Degrees, rules: int, emission: str, rng: np.random.Generator) -> RuleModel:
    """A rule for each cluster of a short k-means++ run on some of the angles, with even transitions."""
    sample = angles[rng.integers(len(angles), size=_SAMPLE_SIZE)]
    sample = as_measured(sample) if emission == "folded" else sample
    known = np.isfinite(sample)
    sample = np.where(known, sample, np.nansum(sample, axis=0) / known.sum(axis=0).clip(min=1))
    points = sample / sample.std(axis=0).clip(min=1)

    centres = points[:1]
    nearest = np.full(len(points), np.inf)
    for _ in range(rules - 1):
        nearest = np.minimum(nearest, ((points - centres[-1]) ** 2).sum(axis=1) + 1e-9)
        centres = np.vstack([centres, rng.choice(points, p=nearest / nearest.sum())])
    for _ in range(_CLUSTERING_ROUNDS):
        members = np.eye(rules)[((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)].T
        centres = members @ points / members.sum(axis=1, keepdims=True).clip(min=1)

    even = np.full(rules, 1 / rules)
    blank = RuleModel(even, np.tile(even, (rules, 1)), np.zeros((rules, 3)), np.ones((rules, 3)), emission)
    return with_moments(blank, np.array([members @ sample**power for power in range(3)]))
