"""The default engine: the most probable parameters under the paper's priors, by expectation-maximisation."""

from dataclasses import replace

import numpy as np

from airwaytree.arrays import Degrees, Floats
from airwaytree.rules.emissions import MAX_ROLL_STD_DEG, Emissions, as_measured, factors_of
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import expectations, infer, observation_count
from airwaytree.rules.model import DEG2_PER_RAD2, MEAN_VARIANCE_RAD2, VARIANCE_SCALE_RAD2, VARIANCE_SHAPE, RuleModel

MAX_ITERATIONS = 300
_LEAST_COUNT = 1e-3  # a transition that was never seen stays possible
_SAMPLE_SIZE = 2000  # of the angles that a start is clustered from
_CLUSTERING_ROUNDS = 3
_LONGEST_LEAP = 30  # in steps


class ExpectationMaximisation:
    """Improves models on one forest. A `rough` search stops sooner, and is good enough to rank starts."""

    def __init__(self, forest: Forest, emission: str, likelihood: str, rough: bool, tolerance: float = 0) -> None:
        """It stops at a gain in log-likelihood a bifurcation below `tolerance`, which by default goes by `rough`."""
        self.forest, self.likelihood = forest, likelihood
        self.factors = factors_of(forest.angles, emission, rough)
        self.tolerance = (tolerance or (3e-4 if rough else 2e-6)) * observation_count(forest, likelihood)

    def __call__(self, model: RuleModel) -> RuleModel:
        previous, calm_steps = -np.inf, 0
        for _ in range(MAX_ITERATIONS):
            model, log_likelihood = self.leap(model)
            calm_steps = calm_steps + 1 if abs(log_likelihood - previous) < self.tolerance else 0
            if calm_steps == 2:  # one alone may be a turning point, as the priors also pull
                break
            previous = log_likelihood
        return model

    def leap(self, model: RuleModel) -> tuple[RuleModel, float]:
        """Squared extrapolation (SQUAREM): where rules overlap, plain steps creep, and stop far from the optimum."""
        first, _ = self.step(model)
        second, log_likelihood = self.step(first)
        a, b, c = map(_as_vector, (model, first, second))
        change, bend = b - a, c - 2 * b + a
        length = np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-12), 1, _LONGEST_LEAP)
        while length > 1.5:
            further, reached = self.step(_from_vector(a + 2 * length * change + length**2 * bend, model))
            if reached > log_likelihood - self.tolerance:
                return further, reached
            length /= 3
        return second, log_likelihood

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


def _as_vector(model: RuleModel) -> Floats:
    """The parameters on like scales, on which any value is allowed."""
    parts = np.sqrt(model.start), np.sqrt(model.transition), model.means_deg / 30, np.log(model.stds_deg)
    return np.concatenate([part.ravel() for part in parts])


def _from_vector(vector: Floats, like: RuleModel) -> RuleModel:
    rules = len(like)
    start, transition, means, stds = (p.reshape(rules, -1) for p in np.split(vector, rules * np.cumsum([1, rules, 3])))
    start, transition = (p**2 / (p**2).sum(axis=-1, keepdims=True) for p in (start.ravel(), transition))
    stds = np.exp(stds.clip(-3, 5))
    if like.emission == "folded":
        stds[:, 2] = np.minimum(stds[:, 2], MAX_ROLL_STD_DEG)
    return replace(like, start=start, transition=transition, means_deg=30 * means, stds_deg=stds)


def with_moments(model: RuleModel, moments: Floats) -> RuleModel:
    """The most probable means given the model's variances, and then the most probable variances given those."""
    counts, sums, squares = moments
    means = sums / (counts + model.stds_deg**2 / (MEAN_VARIANCE_RAD2 * DEG2_PER_RAD2))
    scatter = np.maximum(squares - 2 * means * sums + counts * means**2, 0)
    prior_scatter = 2 * VARIANCE_SCALE_RAD2 * DEG2_PER_RAD2
    stds = np.sqrt((scatter + prior_scatter) / (counts + 2 * VARIANCE_SHAPE + 2))
    if model.emission == "folded":
        stds[:, 2] = np.minimum(stds[:, 2], MAX_ROLL_STD_DEG)
    return replace(model, means_deg=means, stds_deg=stds)


def _proportions(counts: Floats) -> Floats:
    counts = counts.astype(float) + _LEAST_COUNT
    return counts / counts.sum(axis=-1, keepdims=True)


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


def starts_beside(model: RuleModel, rules: int) -> list[RuleModel]:
    """Starts with one rule fewer or one more than a fitted model: each of its rules dropped, or split in two."""
    starts = []
    for rule in range(len(model)):
        own = np.arange(len(model))
        start = model.reordered(np.delete(own, rule) if rules < len(model) else np.append(own, rule))
        if rules > len(model):
            start.means_deg[[rule, -1]] += np.outer([-0.5, 0.5], model.stds_deg[rule] * [1, 1, 0])
        starts.append(replace(start, start=_proportions(start.start), transition=_proportions(start.transition)))
    return starts


def settle_on_folds(model: RuleModel, forest: Forest) -> RuleModel:
    """Give each rule equal branching angles, and a roll of exactly 0 or 90, where that lowers the BIC.

    Near a fold, a mean and its spread trade off almost freely: a roll of 90 +- 5 degrees measures much like 88 +- 4.6,
    and branching angles of 45 and 45 much like 43 and 47. Left alone, the fit would report chance as a difference.
    """
    model = in_measured_range(model)
    log_likelihood = infer(forest, model, "tree").log_likelihood
    for rule in range(len(model)):
        alpha1, alpha2, phi = model.means_deg[rule]
        for columns, fold in ((slice(0, 2), (alpha1 + alpha2) / 2), (slice(2, 3), 90.0 * round(phi / 90))):
            means, stds = model.means_deg.copy(), model.stds_deg.copy()
            offsets, variances = (means[rule, columns] - fold) ** 2, stds[rule, columns] ** 2
            means[rule, columns], stds[rule, columns] = fold, np.sqrt(np.mean(variances + offsets))
            if offsets.sum() > variances.mean() or stds[rule, 2] > MAX_ROLL_STD_DEG:
                continue  # a standard deviation clear of the fold, or a roll with no preferred value
            candidate = replace(model, means_deg=means, stds_deg=stds)
            on_fold = infer(forest, candidate, "tree").log_likelihood
            parameters_saved = len(offsets)
            if 2 * (log_likelihood - on_fold) < parameters_saved * np.log(len(forest)):
                model, log_likelihood = candidate, on_fold
    return model


def in_measured_range(model: RuleModel) -> RuleModel:
    """The equivalent model with alpha1 <= alpha2 and phi in [0, 90]."""
    stds = model.stds_deg.copy()
    swapped = np.abs(model.means_deg[:, 0]) > np.abs(model.means_deg[:, 1])
    stds[swapped] = stds[swapped][:, [1, 0, 2]]
    means = as_measured(model.means_deg)
    means[:, 0] *= np.where(model.means_deg[:, :2].min(axis=1) < 0, -1, 1)  # both children on one side
    return replace(model, means_deg=means, stds_deg=stds)
