"""Gradient descent for the networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.networks.transformer import Weights, forward

_WEIGHT_DECAY = 0.1


class Lesson(NamedTuple):
    """One tree to learn from."""

    features: Floats  # (views, B, inputs)
    kinship: Indices  # (B, B)
    loss_gradient: Callable[[Floats], Floats]  # at the network's outputs, given them


def train(start: Weights, next_lesson: Callable[[], Lesson], steps: int, rate: float) -> Weights:
    """A tree a step, with a rate that warms up and then falls to zero.

    Inner matrices move by orthogonalised momentum (Muon), which generalises from few trees better than Adam does.
    The output layer and the kinship biases move by Adam.
    """
    weights = {name: values.copy() for name, values in start.items()}
    means = {name: np.zeros_like(values) for name, values in start.items()}
    squares = {name: np.zeros_like(values) for name, values in start.items()}
    for step in range(1, steps + 1):
        lesson = next_lesson()
        outputs, gradient = forward(weights, lesson.features, lesson.kinship)
        now = rate * min(10 * step / steps, (1 - (step - 1) / steps) / 0.9, 1)
        for name, slope in gradient(lesson.loss_gradient(outputs)).items():
            slope += 1e-10  # keeps the momentum of unused weights from decaying into slow denormal numbers
            if name == "output" or name.endswith("kinship"):
                means[name] += 0.1 * (slope - means[name])
                squares[name] += 0.01 * (slope * slope - squares[name])
                move = (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * means[name] / (np.sqrt(squares[name]) + 1e-8)
            else:
                means[name] += 0.05 * (slope - means[name])
                move = 0.2 * max(slope.shape) ** 0.5 * _orthogonalised(0.95 * means[name] + 0.05 * slope)
            weights[name] -= now * (move + _WEIGHT_DECAY * weights[name])
    return weights


def _orthogonalised(matrix: Floats) -> Floats:
    """The matrix with its singular values brought near one, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / np.linalg.norm(matrix)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * (gram @ gram) - 4.775 * gram) @ matrix
    return matrix
