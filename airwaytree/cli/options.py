"""The options that `analyze` and `route` share."""

import argparse
import math
from pathlib import Path

from airwaytree.labeling import METHODS, ORIENTATIONS, read_atlas
from airwaytree.labeling.labeller import check_options
from airwaytree.rules import read_model
from airwaytree.study.settings import DEFAULTS, Settings


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings").add_argument
    add("--labels", help="the values that are airway (1, 2-5,7 or 512-), or a segment's name")
    add(
        "--root", nargs=3, type=finite, metavar=("R", "A", "S"), help="the top of the trachea in mm, if it is not found"
    )
    add("--model", type=Path, metavar="FILE", help="branching rules from 'airwaytree fit' (default: the bundled ones)")
    add("--atlas", type=Path, metavar="FILE", help="an atlas from 'airwaytree atlas' (default: the bundled one)")
    add("--method", default=DEFAULTS.method, metavar="|".join(METHODS), help="how to name the bronchi")
    add(
        "--orientation",
        metavar="|".join(ORIENTATIONS),
        help="what tells left from right (default: what a tree file was made with, or else header)",
    )
    add("--height", type=finite, metavar="CM", help="the subject's height, which the paper's method scales by")
    add("--removed-lobes", default="", metavar="LOBES", help="lobes known to be resected: RUL,RML or 'left lung'")


def settings(arguments: argparse.Namespace) -> Settings:
    """A wrong value stops the command here, before it can fail every case."""
    check_options(arguments.method, arguments.orientation or "header", arguments.height)
    return Settings(
        labels=arguments.labels,
        root=arguments.root and tuple(arguments.root),
        model=arguments.model and read_model(arguments.model),
        atlas=arguments.atlas and read_atlas(arguments.atlas),
        method=arguments.method,
        orientation=arguments.orientation,
        height_cm=arguments.height,
        removed_lobes=arguments.removed_lobes,
    )


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value
