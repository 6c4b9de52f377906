import numpy as np
import pytest

from airwaytree.labeling.networks.transformer import forward, initial_weights, predict
from airwaytree.labeling.sketch import KINSHIP_STEPS, Sketch

SKETCH = Sketch(np.array([-1, 0, 0, 1, 1]), np.zeros((5, 3)), np.zeros(3))


def test_kinship_counts_the_steps_up_from_each_branch():
    up, down = np.divmod(SKETCH.kinship, KINSHIP_STEPS)
    assert up[3].tolist() == [2, 1, 2, 0, 1]
    assert down[3].tolist() == [0, 0, 1, 0, 1]


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    weights = {name: values.astype(float) for name, values in initial_weights(7, 3, rng).items()}
    features, slope = rng.normal(size=(2, 5, 7)), rng.normal(size=(2, 5, 3))
    gradients = forward(weights, features, SKETCH.kinship)[1](slope)
    assert gradients.keys() == weights.keys()
    for name, values in weights.items():
        nudge = 1e-7 * rng.normal(size=values.shape)
        after, before = (predict(weights | {name: values + s * nudge}, features, SKETCH.kinship) for s in (1, -1))
        assert ((after - before) * slope).sum() / 2 == pytest.approx((gradients[name] * nudge).sum(), rel=1e-4), name
