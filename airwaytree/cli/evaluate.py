"""`airwaytree evaluate`: how well labelled trees are named by an atlas that has not seen them."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from airwaytree.cli import console
from airwaytree.cli.atlas import add_labelled_inputs, labelled_trees, named_atlas
from airwaytree.cli.options import count
from airwaytree.labeling import METHODS
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.scoring import cross_validate, label_table, score, summary
from airwaytree.storage import write_table
from airwaytree.study.guard import guarded

_MEASURES = {
    "per_branch": "Branches with the right segment",
    "exact_stem": "Segments with exactly the right stem",
    "subsegment": "Branches with the right subsegment",
    "right_when_confident": f"Right, of names with confidence {SURE} or more",
    "confident_share": f"Names with confidence {SURE} or more",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_labelled_inputs(parser)
    source = parser.add_mutually_exclusive_group().add_argument
    source("--atlas", default="bundled", metavar="FILE", help="the atlas to score (default: the bundled one)")
    source("--folds", type=count, metavar="N", help="cross-validate by subject, with a new atlas in each fold")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write scores a tree and a label here")


def run(arguments: Namespace) -> None:
    files = [f"{table}-{method}.csv" for table in ("trees", "labels") for method in METHODS if arguments.out]
    with guarded([arguments.out / name for name in files], map(Path, arguments.inputs)):
        _evaluate(arguments)


def _evaluate(arguments: Namespace) -> None:
    trees, report = labelled_trees(arguments.inputs), console.progress(arguments)
    if arguments.folds:
        scores = cross_validate(trees, arguments.folds, arguments.steps, report)
    else:
        atlas = named_atlas(arguments.atlas)
        scores = {method: [score(tree, atlas, method) for tree in trees] for method in METHODS}
    for scored in scores["default"]:
        if scored.withheld:
            print(f"{scored.result.subject} counts as wrong. {scored.withheld}", file=sys.stderr)

    summaries = [summary(own) for own in scores.values()]
    print(f"{f'Percent, on {len(trees)} trees':48}" + "".join(f"{method:>9}" for method in scores))
    for key, title in _MEASURES.items():
        print(f"{title:48}" + "".join(f"{'-' if row[key] is None else row[key]:>9}" for row in summaries))
    for method, own in scores.items() if arguments.out else ():
        rows = [summary([scored]) for scored in own]
        cases = {f"{key}_percent": [row[key] for row in rows] for key in _MEASURES}
        write_table(arguments.out / f"trees-{method}.csv", {"subject": [s.result.subject for s in own], **cases})
        write_table(arguments.out / f"labels-{method}.csv", label_table(own))
