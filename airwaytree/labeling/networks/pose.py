"""Which way up a tree is, and how to move it into atlas space.

One network does both from the central branches: it says whether a view of the tree is upright, and where in atlas
space each branch would end. So neither needs the carina, both lungs or any given depth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airwaytree.arrays import AXIS_TURNS, Floats, Vectors
from airwaytree.labeling.networks.descent import Lesson
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.networks.features import POSE_INPUTS, pose_features
from airwaytree.labeling.networks.transformer import Weights, initial_weights, predict
from airwaytree.labeling.networks.variation import scrambled, tilt
from airwaytree.labeling.sketch import Sketch

AXES = AXIS_TURNS.astype(float)
MIRROR = np.diag([-1.0, 1, 1])

_CENTRAL_BRANCHES = 63
_UNIT_MM = 30


@dataclass(frozen=True, eq=False)
class Placement:
    """Atlas space is `points @ matrix.T + shift`."""

    matrix: Floats
    shift: Vectors

    @classmethod
    def matching(cls, points: Vectors, targets: Vectors) -> "Placement":
        """The rotation, scaling and shift that bring points closest to their targets."""
        source, target = points - points.mean(axis=0), targets - targets.mean(axis=0)
        left, _, right = np.linalg.svd(target.T @ source)
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        matrix = rotation * np.linalg.norm(target) / max(float(np.linalg.norm(source)), 1e-9)
        return cls(matrix, targets.mean(axis=0) - matrix @ points.mean(axis=0))

    @property
    def relative_size(self) -> float:
        """The tree's size as a multiple of the atlas's."""
        return float(abs(np.linalg.det(self.matrix)) ** (-1 / 3))


def untrained(rng: np.random.Generator) -> Weights:
    return initial_weights(POSE_INPUTS, 4, rng)  # the outputs are a position, and a vote for upright


def uprightness(weights: Weights, sketch: Sketch, axes: Floats = AXES) -> Floats:
    """The log odds that the tree is an upright airway tree once each of `axes` is applied to it."""
    central = _central(sketch)
    return predict(weights, pose_features(central, axes), central.kinship)[..., 3].mean(axis=1)


def place(weights: Weights, sketch: Sketch, axes: Floats) -> Placement:
    """Into atlas space, for a tree that `axes` turn roughly upright."""
    central = _central(sketch)
    for _ in range(2):  # the second look is at a tree whose tilt is mostly gone
        targets = _UNIT_MM * predict(weights, pose_features(central, axes[None]), central.kinship)[0, :, :3]
        fit = Placement.matching(central.ends @ axes.T, targets.astype(float))
        placement = Placement(fit.matrix @ axes, fit.shift)
        axes = placement.matrix * placement.relative_size
    return placement


def mean_landmarks(examples: Sequence[Example]) -> Vectors:
    """(segments, 3) the mean ends of the segmental bronchi about their centre, which define atlas space."""
    landmarks = np.array([example.landmarks() for example in examples])
    return np.nanmean(landmarks - np.nanmean(landmarks, axis=1, keepdims=True), axis=0)


def true_placement(example: Example, landmarks: Vectors) -> Placement:
    """Into atlas space, for a tree whose names are known."""
    own = example.landmarks()
    known = ~np.isnan(own + landmarks).any(axis=1)
    return Placement.matching(own[known], landmarks[known])


def lesson(example: Example, rng: np.random.Generator) -> Lesson:
    """One upright view, tilted, and wrong ones: flipped, permuted, and scrambled into no airway tree at all."""
    sketch = _central(example.sketch)
    wrong = [MIRROR if rng.random() < 0.4 else AXES[rng.integers(1, 8)], AXES[rng.integers(1, len(AXES))]]
    stretch = np.diag(rng.lognormal(0, 0.1, 3))  # as in a narrow chest, or with a wrong voxel spacing
    features = pose_features(sketch, np.array([np.eye(3), *wrong]) @ tilt(rng, 9) @ stretch)
    if rng.random() < 0.5:
        features[2] = pose_features(scrambled(sketch, rng), AXES[:1])[0]

    def loss_gradient(outputs: Floats) -> Floats:
        gradient = np.zeros_like(outputs)
        gradient[0, :, :3] = 2 * np.tanh(5 * (outputs[0, :, :3] - sketch.ends / _UNIT_MM))  # nearly an L1 loss
        upright = 0.5 + 0.5 * np.tanh(outputs[..., 3].mean(axis=1) / 2)
        gradient[..., 3] = (upright - [1, 0, 0])[:, None]
        return gradient / len(sketch)

    return Lesson(features, sketch.kinship, loss_gradient)


def _central(sketch: Sketch) -> Sketch:
    return sketch.pruned(sketch.largest(_CENTRAL_BRANCHES))[0]
