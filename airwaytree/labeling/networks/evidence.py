"""The learned evidence: for each branch, the probability of each territory."""

from collections.abc import Sequence

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.labeling.networks.descent import Lesson
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.networks.features import TERRITORY_INPUTS, territory_features
from airwaytree.labeling.networks.transformer import Weights, initial_weights, predict, softmax
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES, SAME_SEGMENT, WITHIN

# The networks and the search see this many branches; smaller ones take their parents' names.
CORE_BRANCHES = 192
_FLOOR = 1e-3  # added to probabilities, so that no one branch can decide everything
_ENSEMBLE_SHARPENING = 0.85  # the temperature is fitted to single networks, and averaging them softens them again

# A territory's score is the sum of the outputs for it and for all that hold it, so related territories learn together.
_POOLING = 0.5 * WITHIN.astype(np.float32)


def untrained(rng: np.random.Generator) -> Weights:
    return initial_weights(TERRITORY_INPUTS, len(CODES), rng)


def probabilities(networks: Sequence[Weights], temperature: float, sketch: Sketch) -> Floats:
    """(B, territories) for a sketch in atlas space."""
    features = territory_features(sketch)[None]
    scores = [predict(weights, features, sketch.kinship)[0] @ _POOLING.T for weights in networks]
    if len(networks) > 1:
        temperature *= _ENSEMBLE_SHARPENING
    return softmax(np.array(scores, dtype=float) / temperature).mean(axis=0)


def log_gains(probabilities: Floats) -> Floats:
    """(B, territories) what each choice gains the search: the segment counts most, the exact territory half."""
    return np.log(probabilities @ SAME_SEGMENT + _FLOOR) + 0.5 * np.log(probabilities + _FLOOR)


def core(example: Example) -> Example:
    return example.pruned(example.sketch.largest(CORE_BRANCHES)) if len(example.sketch) > CORE_BRANCHES else example


def lesson(example: Example) -> Lesson:
    example = core(example)

    def cross_entropy_gradient(outputs: Floats) -> Floats:
        errors = softmax(outputs @ _POOLING.T)
        errors[0, np.arange(len(example.sketch)), example.territories] -= 1
        return errors @ _POOLING / (len(example.sketch) + 50)  # shallow trees count for almost as much as deep ones

    return Lesson(territory_features(example.sketch)[None], example.sketch.kinship, cross_entropy_gradient)


def best_temperature(held_out: Sequence[tuple[Weights, Example]]) -> float:
    """The temperature at which networks' probabilities fit the segments of trees that they never saw."""
    temperatures = np.geomspace(0.7, 6, 32)
    fits = np.zeros(len(temperatures))
    for weights, example in held_out:
        example = core(example)
        odds = np.log(probabilities([weights], 1, example.sketch))
        right = (softmax(odds / temperatures[:, None, None]) * SAME_SEGMENT[example.territories]).sum(axis=2)
        fits += np.log(right + _FLOOR).sum(axis=1)
    return float(temperatures[fits.argmax()])
