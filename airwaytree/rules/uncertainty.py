"""What a cohort supports: the number of rules, intervals on a model, and whether rules matter beyond generation.

Forks of one person resemble each other, so subjects are what is split, resampled and counted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.rules.em import ExpectationMaximisation, in_measured_range
from airwaytree.rules.forest import Forest, Forks
from airwaytree.rules.inference import infer, observation_count
from airwaytree.rules.metrics import matching_rules
from airwaytree.rules.model import RuleModel

FOLDS, REPEATS = 5, 2
LEAST_MARGIN = 6.0  # in BIC, which is odds of 20 to 1
LEAST_SUBJECTS = 5  # fewer say too little of how people vary for an interval or a test
_SHUFFLES = 4
TOLERANCE = 3e-6  # a refit that stopped sooner would stay too near its start, and narrow the intervals

Subject = list[Forks]  # one person's trees


def forest_of(subjects: Sequence[Subject]) -> Forest:
    return Forest.of([tree for subject in subjects for tree in subject])


@dataclass(frozen=True, eq=False)
class Split:
    refit: ExpectationMaximisation  # to the training subjects
    held_out: dict[int, Forest]  # each other subject's number and forks


def splits(subjects: Sequence[Subject], emission: str, likelihood: str, seed: int) -> Iterator[Split]:
    """Repeated folds, so that all subjects are held out equally often. A lone subject has to be on both sides."""
    rng, forests = np.random.default_rng(seed), list(map(Forest.of, subjects))
    for _ in range(REPEATS if len(subjects) > FOLDS else 1):
        for fold in np.array_split(rng.permutation(len(subjects)), min(FOLDS, len(subjects))):
            training = [subject for index, subject in enumerate(subjects) if index not in fold] or subjects
            refit = ExpectationMaximisation(forest_of(training), emission, likelihood, rough=True)
            yield Split(refit, {index: forests[index] for index in fold.tolist()})


def held_out_bics(refits: Sequence[RuleModel], rounds: Sequence[Split], likelihood: str) -> Floats:
    """A value a subject. Their mean is the mean BIC of the splits, and their spread gives its standard error."""
    parts = np.zeros(1 + max(max(split.held_out) for split in rounds))
    for model, split in zip(refits, rounds, strict=True):
        size = sum(observation_count(forest, likelihood) for forest in split.held_out.values())
        penalty = model.parameter_count * np.log(size) / len(split.held_out)
        for subject, forest in split.held_out.items():
            parts[subject] += penalty - 2 * infer(forest, model, likelihood).log_likelihood
    return parts * len(parts) / len(rounds)


def choose_count(bics: dict[int, Floats]) -> dict[str, Any]:
    """From each number's `held_out_bics`: the fewest rules that tie with the lowest mean, and by what margin.

    Two tie if they differ by less than the least margin, or than twice the standard error of their difference.
    """
    lowest = min(bics, key=lambda count: bics[count].mean())
    excess = {count: values - bics[lowest] for count, values in bics.items()}
    tied = [count for count, gap in excess.items() if gap.mean() < max(LEAST_MARGIN, 2 * standard_error(gap))]
    margin = min((float(gap.mean()) for count, gap in excess.items() if count != lowest), default=None)
    return {
        "rules": min(tied),
        "lowest_bic": lowest,
        "tied": tied if len(tied) > 1 else [],
        "margin": margin and round(margin, 1),
    }


def standard_error(by_subject: Floats) -> float:
    return float(by_subject.std(ddof=1) / np.sqrt(len(by_subject))) if len(by_subject) > 1 else 0.0


def bootstrap_intervals(
    model: RuleModel, start: RuleModel, subjects: Sequence[Subject], likelihood: str, resamples: int, seed: int
) -> dict[str, Any]:
    """95% intervals on the means and transitions, as [lows, highs], from refits to subjects drawn with replacement.

    Refits begin at `start`, the optimum before any mean was settled on a fold, since they could never leave one.
    """
    from scipy.special import stdtrit

    rng, count = np.random.default_rng([seed, 1]), len(subjects)
    refits = []
    for _ in range(resamples):
        forest = forest_of([subjects[index] for index in rng.integers(count, size=count)])
        refit = ExpectationMaximisation(forest, model.emission, likelihood, rough=True, tolerance=TOLERANCE)(start)
        refit = in_measured_range(refit) if model.emission == "folded" else refit
        refits.append(refit.reordered(matching_rules(model, refit)))
    widths = stdtrit(min(count, resamples) - 1, 0.975) * np.sqrt(count / (count - 1))  # a bootstrap's spread is low
    limits: dict[str, Any] = {"means_deg": ([-180, 0, 0], [180, 180, 90]), "transition": (0, 1)}
    intervals = {}
    for key, (least, most) in limits.items():
        estimate = getattr(model, key)
        reach = widths * np.sqrt(np.mean([(getattr(refit, key) - estimate) ** 2 for refit in refits], axis=0))
        bounds = np.clip([estimate - reach, estimate + reach], np.minimum(least, estimate), np.maximum(most, estimate))
        intervals[key] = bounds.round(4).tolist()
    return intervals


def beyond_generation(models: Sequence[RuleModel], rounds: Sequence[Split], seed: int) -> dict[str, float]:
    """Whether a fork's rule tells anything of its children that their generation does not.

    Each subject is scored by a model that was fitted without them, as they are and with the angles shuffled within
    each generation. Gives the mean gain in nats a bifurcation, and the p of a one-sided t test over subjects.
    """
    from scipy.special import stdtr

    rng, gains = np.random.default_rng([seed, 2]), []
    for model, split in zip(models[:FOLDS], rounds, strict=False):
        for forest in split.held_out.values():
            forests = [forest, *(_shuffled(forest, rng) for _ in range(_SHUFFLES))]
            real, *shuffled = (infer(one, model, "path-once").log_likelihood for one in forests)
            gains.append((real - np.mean(shuffled)) / len(forest))
    t = np.mean(gains) / (np.std(gains, ddof=1) / np.sqrt(len(gains)) + 1e-12)
    return {"gain": round(float(np.mean(gains)), 4), "p": float(f"{stdtr(len(gains) - 1, -t):.2g}")}


def _shuffled(forest: Forest, rng: np.random.Generator) -> Forest:
    return replace(forest, angles=np.concatenate([rng.permutation(forest.angles[level]) for level in forest.levels]))
