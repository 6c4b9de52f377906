"""airwaytree route"""

import argparse
from pathlib import Path
from typing import Any

from airwaytree.cli import options
from airwaytree.cli.console import tell
from airwaytree.storage import write_json
from airwaytree.study import Route, analyze, find_route
from airwaytree.study.analysis import provenance
from airwaytree.study.checks import ABOUT_INPUTS
from airwaytree.study.guard import check_suffix, guarded

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a mask, a tree .json, or a case's folder from `analyze`")
    add(
        "--target",
        required=True,
        nargs=3,
        type=options.finite,
        metavar=("R", "A", "S"),
        help="in mm, as Slicer shows it",
    )
    add("--out", type=Path, metavar="FILE", help="also write the route, with its points, as JSON")
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    outputs = [arguments.out] if arguments.out else []
    for path in outputs:
        check_suffix(path, ".json")
    with guarded(outputs, [arguments.input]):
        _find(arguments)


def _find(arguments: argparse.Namespace) -> None:
    analysis = analyze(arguments.input, options.settings(arguments))
    tell(note for note in analysis.notes if note.flag in ABOUT_INPUTS)
    route = find_route(analysis, arguments.target)
    print(*route.summary(), sep="\n")
    if arguments.out:
        ids = analysis.tree.ids[route.branches].tolist()
        write_json(arguments.out, _document(route) | {"branch_ids": ids, "made_by": provenance(analysis)})


def _document(route: Route) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "kind": "route",
        "space": "RAS",
        "target": route.target.tolist(),
        "names": route.names,
        "length_mm": route.length_mm,
        "narrowest_mm": route.narrowest_mm,
        "sharpest_turn_deg": route.sharpest_turn_deg,
        "gap_mm": route.gap_mm,
        "notes": [note._asdict() for note in route.notes],
        "points": route.points.round(4).tolist(),
    }
