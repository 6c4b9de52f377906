"""The paper's experiments on synthetic trees, with the figures that its text reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import unit
from airwaytree.growth.growing import PAPER_WEIGHTS, GrownTree, grow_tree
from airwaytree.growth.space import built_in_lungs
from airwaytree.growth.termination import PRIORS, Terminations, fit_termination_weights
from airwaytree.rules import metrics
from airwaytree.rules.assignment import assign_rules, path_votes
from airwaytree.rules.emissions import Emissions, factors_of
from airwaytree.rules.fitting import Fit, fit_rules
from airwaytree.rules.forest import Forest
from airwaytree.rules.model import RuleModel

TRAINING_TREES = 400  # a quarter as many again are grown to score on
_LUNG_SCALE = 0.772  # gives the paper's 103 paths a baseline tree

BASELINE = RuleModel(
    start=np.array([0.5, 0.5]),
    transition=np.array([[0.7, 0.3], [0.3, 0.7]]),
    means_deg=np.array([[10.0, 20, 40], [20, 40, 80]]),
    stds_deg=np.full((2, 3), 5.0),
)
FOUR_RULES = RuleModel(
    start=np.full(4, 0.25),
    transition=0.1 + 0.6 * np.eye(4),
    means_deg=np.array([[20.0, 40, 80], [10, 60, 20], [10, 20, 40], [45, 45, 90]]),
    stds_deg=np.full((4, 3), 5.0),
)


class Scores(NamedTuple):
    """None where the paper gives no figure, or where a figure does not apply."""

    rules: float | None = None  # how many BIC picked
    means_error_deg: float | None = None
    stds_error_deg: float | None = None
    similarity: float | None = None
    rand_paths: float | None = None
    rand_consensus: float | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    group: str
    setting: str
    truth: RuleModel
    paper: Scores = Scores()  # noqa: RUF009 - a tuple
    noise: float = 0.0
    most_trees: int | None = None
    weights: Sequence[float] = PAPER_WEIGHTS
    rule_counts: Sequence[int] = (2,)

    def grow(self, trees: int, seed: int) -> tuple[list[GrownTree], list[GrownTree]]:
        """Trees to fit, and others to score on."""
        lung, fitted = built_in_lungs(True, _LUNG_SCALE), min(trees, self.most_trees or trees)
        grown = [
            grow_tree(self.truth, lung, [seed, index], weights=self.weights, noise=self.noise, human=False)
            for index in range(fitted + max(1, trees // 4))
        ]
        return grown[:fitted], grown[fitted:]


def _closer(means: list[float], paper: Scores) -> Experiment:
    truth = replace(BASELINE, means_deg=np.array([means, BASELINE.means_deg[1]]))
    return Experiment("RH-A", f"KLD {metrics.kl_divergences(truth, truth)[0, 1]:.3g}", truth, paper)


def _wider(std: float, paper: Scores) -> Experiment:
    return Experiment("RH-B", f"SD {std:g}", replace(BASELINE, stds_deg=np.repeat([[5.0], [std]], 3, axis=1)), paper)


def _rare(share: float) -> RuleModel:
    return replace(BASELINE, start=np.array([share, 1 - share]), transition=np.array([[share, 1 - share]] * 2))


EXPERIMENTS = (
    Experiment("baseline", "KLD 42", BASELINE, Scores(None, 0.17, 0.12, None, 1.0, 1.0)),
    _closer([12.5, 25, 50], Scores()),
    _closer([15, 30, 60], Scores(means_error_deg=0.38, rand_consensus=0.962)),
    _closer([17.5, 35, 70], Scores(means_error_deg=0.05, rand_consensus=0.603)),
    _closer([20, 40, 80], Scores()),
    _wider(1, Scores()),
    _wider(10, Scores()),
    _wider(15, Scores(means_error_deg=0.61, stds_error_deg=0.96)),
    Experiment("LPR-A", "p 0.2", _rare(0.2)),
    Experiment("LPR-A", "p 0.1", _rare(0.1)),
    Experiment("LPR-A", "p 0.05", _rare(0.05), Scores(means_error_deg=0.31)),
    *(Experiment("LPR-B", f"{trees} trees", _rare(0.1), most_trees=trees) for trees in (5, 20, 100)),
    Experiment("NDQ", "noise 0.5", BASELINE, Scores(None, 0.79, 0.31, 0.995), noise=0.5),
    Experiment("NDQ", "noise 1", BASELINE, noise=1.0),
    Experiment("NDQ", "noise 1.5", BASELINE, noise=1.5),
    Experiment("NDQ", "noise 2", BASELINE, Scores(None, 4.2, 2.2), noise=2.0),
    Experiment(
        "four-rules",
        "2 to 9 tried",
        FOUR_RULES,
        Scores(4, 0.54, 0.26),
        weights=(-0.378, -0.378, 0.378, 0.7559),
        rule_counts=range(2, 10),
    ),
)
# The error of the weights under each prior, worked out from the paper's table 4.
PAPER_WEIGHT_ERRORS = {"none": 0.007, "gaussian": 0.022, "laplace": 0.008}


class Outcome(NamedTuple):
    plain: Scores  # by the paper's method: plain Gaussians, and its likelihood of repeated paths
    default: Scores
    oracles: tuple[float | None, float | None]  # the Rand index of the 3-of-3 and the 2-of-3 oracle
    weight_errors: tuple[float, ...]  # under each of PRIORS
    termination_accuracies: tuple[float, ...]


def run_experiment(experiment: Experiment, trees: int = TRAINING_TREES, seed: int = 0) -> Outcome:
    """Fit the angles as they were drawn, as the paper does, and score on trees that the fit never saw."""
    training, test = experiment.grow(trees, seed)
    weights = [fit_termination_weights([tree.terminations for tree in training], prior) for prior in PRIORS]
    return Outcome(
        _scores(
            experiment,
            training,
            test,
            partial(fit_rules, emission="gaussian", likelihood="path", seed=seed, resamples=0),
        ),
        _scores(experiment, training, test, partial(fit_rules, seed=seed, resamples=0)),
        (_oracle_score(experiment.truth, test, 3), _oracle_score(experiment.truth, test, 2)),
        tuple(float(np.abs(fitted - unit(np.array(experiment.weights))).mean()) for fitted in weights),
        tuple(Terminations.pooled([tree.terminations for tree in test]).accuracy(fitted) for fitted in weights),
    )


def _scores(
    experiment: Experiment, training: list[GrownTree], test: list[GrownTree], fit: Callable[..., Fit]
) -> Scores:
    """How many rules the method picks, and how well it does with the true number."""
    truth, forks = experiment.truth, [tree.forks for tree in training]
    picked = fit(forks, experiment.rule_counts).model
    fitted = picked if len(picked) == len(truth) else fit(forks, len(truth)).model
    forest = Forest.of([tree.forks for tree in test])
    true_rules = np.concatenate([tree.forks.rules for tree in test])[forest.rows]
    consensus = np.concatenate([assign_rules(tree.forks, fitted).rules for tree in test])[forest.rows]
    votes = path_votes(forest, fitted, Emissions.of(factors_of(forest.angles, fitted.emission), fitted))
    errors = metrics.parameter_errors(truth, fitted)
    return Scores(
        len(picked) if len(experiment.rule_counts) > 1 else None,
        float(errors.means_deg.mean()),
        float(errors.stds_deg.mean()),
        metrics.hmm_similarity(truth, fitted),
        metrics.adjusted_rand_index(true_rules, votes),
        metrics.adjusted_rand_index(true_rules, consensus),
    )


def _oracle_score(truth: RuleModel, test: list[GrownTree], needed: int) -> float | None:
    if len(truth) != 2:
        return None
    angles = np.concatenate([tree.forks.angles[1:] for tree in test])
    true_rules = np.concatenate([tree.forks.rules[1:] for tree in test])
    return metrics.adjusted_rand_index(true_rules, metrics.oracle_rules(angles, truth, needed))
