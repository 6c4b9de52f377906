"""The default engine: the most probable parameters under the paper's priors, by expectation-maximisation."""

from dataclasses import replace

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.rules import priors
from airwaytree.rules.emissions import MAX_ROLL_STD_DEG, Emissions, factors_of
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import expectations, observation_count
from airwaytree.rules.model import RuleModel

MAX_ITERATIONS = 300
_LEAST_COUNT = 1e-3  # a transition that was never seen stays possible


class ExpectationMaximisation:
    """Improves models on one forest. A `rough` search stops sooner, and is good enough to rank starts."""

    def __init__(self, forest: Forest, emission: str, likelihood: str, rough: bool) -> None:
        self.forest, self.likelihood = forest, likelihood
        self.factors = factors_of(forest.angles, emission, rough)
        self.tolerance = (1e-4 if rough else 2e-6) * observation_count(forest, likelihood)

    def __call__(self, model: RuleModel) -> RuleModel:
        previous, calm_steps = -np.inf, 0
        for _ in range(MAX_ITERATIONS):
            model, log_likelihood = self.step(model)
            calm_steps = calm_steps + 1 if abs(log_likelihood - previous) < self.tolerance else 0
            if calm_steps == 2:  # one alone may be a turning point, as the priors also pull
                break
            previous = log_likelihood
        return model

    def step(self, model: RuleModel) -> tuple[RuleModel, float]:
        """A better model, and the log-likelihood of the one that was given."""
        emissions = Emissions.of(self.factors, model)
        expected = expectations(self.forest, model, emissions, self.likelihood)
        model = replace(
            with_moments(model, emissions.moments(expected.rules)),
            start=_proportions(expected.rules[:, self.forest.levels[0]].sum(axis=1)),
            transition=_proportions(expected.transitions),
        )
        return model, expected.log_likelihood


def with_moments(model: RuleModel, moments: Floats) -> RuleModel:
    """The most probable means given the model's variances, and then the most probable variances given those."""
    counts, sums, squares = moments
    means = sums / (counts + model.stds_deg**2 / (priors.MEAN_VARIANCE_RAD2 * priors.DEG2_PER_RAD2))
    scatter = np.maximum(squares - 2 * means * sums + counts * means**2, 0)
    prior_scatter = 2 * priors.VARIANCE_SCALE_RAD2 * priors.DEG2_PER_RAD2
    stds = np.sqrt((scatter + prior_scatter) / (counts + 2 * priors.VARIANCE_SHAPE + 2))
    if model.emission == "folded":
        stds[:, 2] = np.minimum(stds[:, 2], MAX_ROLL_STD_DEG)
    return replace(model, means_deg=means, stds_deg=stds)


def _proportions(counts: Floats) -> Floats:
    counts = counts.astype(float) + _LEAST_COUNT
    return counts / counts.sum(axis=-1, keepdims=True)
