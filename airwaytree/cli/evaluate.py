"""`airwaytree evaluate`: how well labelled trees are named by an atlas that has not seen them."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path
from statistics import fmean, stdev

from airwaytree.cli import console
from airwaytree.cli.atlas import add_labelled_inputs, labelled_trees, named_atlas
from airwaytree.cli.options import count
from airwaytree.errors import InputError
from airwaytree.labeling import METHODS
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.scoring import cross_validate, label_table, score, summary
from airwaytree.storage import as_table, write_table
from airwaytree.study.guard import guarded

_MEASURES = {
    "per_branch": "Branches with the right segment",
    "exact_stem": "Segments with exactly the right stem",
    "subsegment": "Branches with the right subsegment",
    "right_when_confident": f"Right, of names with confidence {SURE} or more",
    "confident_share": f"Names with confidence {SURE} or more",
    "stem_right_when_confident": f"Right, of stems with confidence {SURE} or more",
    "stem_confident_share": f"Stems with confidence {SURE} or more",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_labelled_inputs(parser)
    source = parser.add_mutually_exclusive_group().add_argument
    source("--atlas", default="bundled", metavar="FILE", help="the atlas to score (default: the bundled one)")
    source("--folds", type=count, metavar="N", help="cross-validate by subject, with a new atlas in each fold")
    parser.add_argument("--repeats", type=count, metavar="N", help="cross-validate N times, with random folds")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write scores a tree and a label here")


def run(arguments: Namespace) -> None:
    files = [f"{table}-{method}.csv" for table in ("trees", "labels") for method in METHODS if arguments.out]
    with guarded([arguments.out / name for name in files], map(Path, arguments.inputs)):
        _evaluate(arguments)


def _evaluate(arguments: Namespace) -> None:
    trees, report = labelled_trees(arguments.inputs), console.progress(arguments)
    if arguments.repeats and not arguments.folds:
        raise InputError("--repeats repeats a cross-validation. Give --folds too.")
    if arguments.folds:
        seeds = range(arguments.repeats) if arguments.repeats else [None]
        results = [cross_validate(trees, arguments.folds, arguments.steps, report, seed) for seed in seeds]
    else:
        atlas = named_atlas(arguments.atlas)
        results = [{method: [score(tree, atlas, method) for tree in trees] for method in METHODS}]
    runs = {method: [result[method] for result in results] for method in METHODS}
    for scored in chain(*runs["default"]):
        if scored.withheld:
            print(f"{scored.result.subject} counts as wrong. {scored.withheld}", file=sys.stderr)

    summaries = [list(map(summary, own)) for own in runs.values()]
    print(f"{f'Percent, on {len(trees)} trees':48}" + "".join(f"{method:>14}" for method in runs))
    for key, title in _MEASURES.items():
        print(f"{title:48}" + "".join(f"{_mean_and_spread([row[key] for row in own]):>14}" for own in summaries))
    for method, own in runs.items() if arguments.out else ():
        rows = [
            {"subject": scored.result.subject}
            | {f"{key}_percent": value for key, value in summary([scored]).items() if key in _MEASURES}
            | {"repeat": repeat}
            for repeat, run in enumerate(own, start=1)
            for scored in run
        ]
        write_table(arguments.out / f"trees-{method}.csv", as_table(rows))
        write_table(arguments.out / f"labels-{method}.csv", label_table(own))


def _mean_and_spread(by_repeat: list[float | None]) -> str:
    known = [value for value in by_repeat if value is not None]
    return f"{fmean(known):.1f}{f' +- {stdev(known):.1f}' if len(known) > 1 else ''}" if known else "-"
