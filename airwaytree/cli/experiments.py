"""`airwaytree experiments`: the branching-rules paper's experiments, as Markdown tables."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import numpy as np

from airwaytree.cli import console
from airwaytree.errors import InputError
from airwaytree.growth.experiments import (
    EXPERIMENTS,
    PAPER_WEIGHT_ERRORS,
    TRAINING_TREES,
    Experiment,
    Outcome,
    run_experiment,
)
from airwaytree.growth.termination import PRIORS

GROUPS = list(dict.fromkeys(experiment.group for experiment in EXPERIMENTS))
_HEADINGS = (
    "Experiment",
    "Rules chosen",
    "Error of means (deg)",
    "Error of SDs (deg)",
    "HMM similarity",
    "Rand, per path",
    "Rand, consensus",
    "Rand, oracles 3/3 and 2/3",
)
_DECIMALS = (0, 2, 2, 3, 3, 3)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="run just these (default: all)")
    parser.add_argument("--trees", type=int, default=TRAINING_TREES, help="trees to fit (default: %(default)s)")
    parser.add_argument("--seeds", type=int, default=1, help="report the median of this many runs (default: 1)")
    console.add_progress(parser)


def run(arguments: Namespace) -> None:
    if arguments.trees < 5 or arguments.seeds < 1:
        raise InputError("The experiments need --trees of at least 5 and --seeds of at least 1.")
    chosen = [experiment for experiment in EXPERIMENTS if experiment.group in arguments.only]
    report = console.progress(arguments)
    outcomes = {}
    for done, experiment in enumerate(chosen):
        report(done, len(chosen), f"{experiment.group}, {experiment.setting}")
        outcomes[experiment] = [run_experiment(experiment, arguments.trees, seed) for seed in range(arguments.seeds)]
    report(len(chosen), len(chosen), "done")

    print("Synthetic trees. Each cell reads: the paper / our run of its plain Gaussian / our default.\n")
    _print_table(_HEADINGS, [_row(experiment, runs) for experiment, runs in outcomes.items()])
    if runs := outcomes.get(EXPERIMENTS[0]):
        print("\nTermination weights on the baseline. Each cell reads: the paper / ours.\n")
        errors = np.median([outcome.weight_errors for outcome in runs], axis=0)
        accuracies = np.median([outcome.termination_accuracies for outcome in runs], axis=0)
        rows = [
            (prior, f"{PAPER_WEIGHT_ERRORS[prior]} / {error:.4f}", f"over 99% / {accuracy:.2%}")
            for prior, error, accuracy in zip(PRIORS, errors, accuracies, strict=True)
        ]
        _print_table(("Prior", "Error of weights", "Accuracy"), rows)


def _row(experiment: Experiment, runs: list[Outcome]) -> list[str]:
    plain = np.median(np.array([outcome.plain for outcome in runs], dtype=float), axis=0)
    default = np.median(np.array([outcome.default for outcome in runs], dtype=float), axis=0)
    oracles = np.median(np.array([outcome.oracles for outcome in runs], dtype=float), axis=0)
    columns = np.array([experiment.paper, plain, default], dtype=float).T
    cells = [_cell(figures, decimals) for figures, decimals in zip(columns, _DECIMALS, strict=True)]
    return [f"{experiment.group}, {experiment.setting}", *cells, _cell(oracles, 3)]


def _cell(figures: np.ndarray, decimals: int) -> str:
    if np.isnan(figures).all():
        return ""
    return " / ".join("-" if np.isnan(figure) else f"{figure:z.{decimals}f}" for figure in figures)


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
