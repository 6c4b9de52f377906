"""Accuracy of the branching rules on synthetic trees. `airwaytree experiments` has the paper's own experiments.

To stay short, this compares the engines with one start on 100 trees. For ten starts on 400, run
`python -m Testing.benchmarks.rules_accuracy --full`.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from airwaytree import rules
from airwaytree.centerline import extract_tree
from airwaytree.growth import grow_tree
from airwaytree.growth.experiments import BASELINE, EXPERIMENTS, FOUR_RULES
from airwaytree.images import rasterise
from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import infer
from airwaytree.rules.metrics import parameter_errors
from Testing.rules.cohorts import ONE_RULE, THREE_RULES, cohort, hmmlearn_rows, hmmlearn_twin

SEEDS = range(10)
fit_rules = partial(rules.fit_rules, resamples=0)  # studies_accuracy checks the intervals


def main(data: Path | None, full: bool = False) -> None:
    print("| Check, on synthetic trees | Result |\n|---|---|")
    for check, result in (*likelihood(), *selection(), *closed_loop(), *engines(full)):
        print(f"| {check} | {result} |")
    print()


def likelihood():
    trees, model = cohort(THREE_RULES, 20), replace(THREE_RULES, emission="gaussian")
    ours, theirs = (
        infer(Forest.of(trees), model, "path").log_likelihood,
        hmmlearn_twin(model).score(*hmmlearn_rows(trees)),
    )
    yield "Path log-likelihood of 20 trees against hmmlearn's", f"differs by {abs(ours - theirs):.0e} in {theirs:.0f}"


def selection():
    cohorts = [cohort(ONE_RULE, 50, seed, uniform_roll=True) for seed in SEEDS]
    picks = [len(fit_rules(trees, range(1, 6)).model) for trees in cohorts]
    yield "One rule with a uniform roll, 50 trees, 10 seeds: rules chosen among 1 to 5", picks
    picks = [len(fit_rules(trees, range(1, 6), emission="gaussian", likelihood="path").model) for trees in cohorts[:3]]
    yield "The same by the paper's method, 3 seeds", picks

    models = [fit_rules(cohort(THREE_RULES, 150, seed), range(2, 5)).model for seed in SEEDS]
    yield "Three rules measured from geometry, 150 trees, 10 seeds: chosen among 2 to 4", [len(m) for m in models]
    errors = [parameter_errors(THREE_RULES, model) for model in models if len(model) == 3]
    worst = [error.means_deg.max() for error in errors]
    yield "Their mean error of the means", f"{np.mean([error.means_deg for error in errors]):.3f} degrees"
    yield "The worst of the nine means, by seed", ", ".join(f"{error:.2f}" for error in worst) + " degrees"
    yield "The worst transition in any seed", f"{max(error.transition.max() for error in errors):.3f}"


def closed_loop():
    for name, truth in (("baseline", BASELINE), ("four rules", FOUR_RULES)):
        masks = (rasterise(grow_tree(truth, seed=seed, human=False).without_contacts().tree, 0.5) for seed in range(5))
        fitted = fit_rules([measure_bifurcations(extract_tree(mask)) for mask in masks], len(truth)).model
        errors = parameter_errors(truth, fitted).means_deg
        result = f"{errors.mean():.2f} degrees on average, {errors.max():.2f} at worst"
        yield f"Grow, draw at 0.5 mm, extract, fit; {name}, 5 masks: error of the means", result


def engines(full):
    count, starts = (400, 10) if full else (100, 1)
    trees = [tree.forks for tree in EXPERIMENTS[0].grow(count, seed=0)[0]]
    pyro = fit_rules(trees, 2, engine="pyro", starts=starts).model
    for likelihood in ("path", "path-once"):
        errors = parameter_errors(fit_rules(trees, 2, likelihood=likelihood, starts=starts).model, pyro)
        result = f"means {errors.means_deg.max():.3f}, SDs {errors.stds_deg.max():.3f} degrees"
        yield f"Pyro (CPU) against NumPy `{likelihood}`, {count} baseline trees, starts: {starts}; largest gap", result


if __name__ == "__main__":
    main(None, full="--full" in sys.argv)
