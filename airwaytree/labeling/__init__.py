"""Anatomical names for bronchi, by hierarchical geodesic search against an atlas."""

from airwaytree.labeling.atlas import Atlas, bundled_atlas, read_atlas, write_atlas
from airwaytree.labeling.building.assembly import build_atlas
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.labeller import name_bronchi
from airwaytree.labeling.methods import METHODS
from airwaytree.labeling.naming import Naming
from airwaytree.labeling.orientation import ORIENTATIONS
from airwaytree.labeling.scoring.reproducibility import reproducibility

__all__ = [
    "METHODS",
    "ORIENTATIONS",
    "Atlas",
    "LabelledTree",
    "Naming",
    "build_atlas",
    "bundled_atlas",
    "name_bronchi",
    "read_atlas",
    "reproducibility",
    "write_atlas",
]
