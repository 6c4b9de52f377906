"""Gradient descent for the networks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.network import Weights, forward

_WEIGHT_DECAY = 0.1


class Lesson(NamedTuple):
    """One tree to learn from."""

    features: Floats  # (views, B, inputs)
    kinship: Indices  # (B, B)
    loss_gradient: Callable[[Floats], Floats]  # at the network's outputs, given them


def train(start: Weights, next_lesson: Callable[[], Lesson], steps: int, rate: float) -> Weights:
    """AdamW, a tree a step, with a rate that warms up and then falls to zero."""
    weights = {name: values.copy() for name, values in start.items()}
    means = {name: np.zeros_like(values) for name, values in start.items()}
    squares = {name: np.zeros_like(values) for name, values in start.items()}
    for step in range(1, steps + 1):
        lesson = next_lesson()
        outputs, gradient = forward(weights, lesson.features, lesson.kinship)
        now = rate * min(10 * step / steps, (1 - (step - 1) / steps) / 0.9)
        unbiased = now * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for name, slope in gradient(lesson.loss_gradient(outputs)).items():
            means[name] += 0.1 * (slope - means[name])
            squares[name] += 0.01 * (slope * slope + 1e-16 - squares[name])
            weights[name] *= 1 - now * _WEIGHT_DECAY
            weights[name] -= unbiased * means[name] / np.sqrt(squares[name])
    return weights
