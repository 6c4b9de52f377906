"""The options that `analyze` and `route` share."""

import argparse
import math
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.study.manifest import HEIGHTS_CM
from airwaytree.study.settings import DEFAULTS, Settings


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings").add_argument
    add("--labels", help="the values that are airway (1, 2-5,7 or 512-), or a segment's name")
    add(
        "--root", nargs=3, type=finite, metavar=("R", "A", "S"), help="the top of the trachea in mm, if it is not found"
    )
    add("--model", type=Path, metavar="FILE", help="branching rules from 'airwaytree fit' (default: the bundled ones)")
    add("--atlas", type=Path, metavar="FILE", help="an atlas from 'airwaytree atlas' (default: the bundled one)")
    add("--method", default=DEFAULTS.method, help="how to name the bronchi: default or paper")
    add(
        "--orientation",
        default=DEFAULTS.orientation,
        help="what tells left from right: header, anatomy or situs-inversus",
    )
    add("--height", type=finite, metavar="CM", help="the subject's height, which the paper's method scales by")


def settings(arguments: argparse.Namespace) -> Settings:
    """A wrong value stops the command here, before it can fail every case."""
    model = atlas = None
    if arguments.model:
        from airwaytree.rules import read_model

        model = read_model(arguments.model)
    if arguments.atlas:
        from airwaytree.labeling import read_atlas

        atlas = read_atlas(arguments.atlas)
    if (arguments.method, arguments.orientation) != (DEFAULTS.method, DEFAULTS.orientation):
        from airwaytree.labeling import METHODS, ORIENTATIONS

        for value, choices in ((arguments.method, METHODS), (arguments.orientation, ORIENTATIONS)):
            if value not in choices:
                raise InputError(f"{value!r} is not one of the choices: {', '.join(choices)}.")
    if arguments.height is not None and not HEIGHTS_CM[0] <= arguments.height <= HEIGHTS_CM[1]:
        raise InputError(f"--height {arguments.height:g} is not a height in centimetres. Write it like 172.")
    return Settings(
        labels=arguments.labels,
        root=arguments.root and tuple(arguments.root),
        model=model,
        atlas=atlas,
        method=arguments.method,
        orientation=arguments.orientation,
        height_cm=arguments.height,
    )


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value
