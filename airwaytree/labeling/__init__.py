"""Anatomical names for bronchi, from an atlas. Start at `labeller.py`."""

from airwaytree.labeling.atlas import METHODS, Atlas, bundled_atlas, read_atlas, write_atlas
from airwaytree.labeling.building import build_atlas
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.labeller import name_bronchi
from airwaytree.labeling.naming import Naming
from airwaytree.labeling.orientation import ORIENTATIONS
from airwaytree.labeling.pins import parse_lobes
from airwaytree.labeling.reproducibility import reproducibility

__all__ = [
    "METHODS",
    "ORIENTATIONS",
    "Atlas",
    "LabelledTree",
    "Naming",
    "build_atlas",
    "bundled_atlas",
    "name_bronchi",
    "parse_lobes",
    "read_atlas",
    "reproducibility",
    "write_atlas",
]
