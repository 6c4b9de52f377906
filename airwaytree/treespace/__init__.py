"""Geodesic distances in the space of leaf-labelled trees with vector edges. Knows nothing of lungs."""

from airwaytree.treespace.geodesic import geodesic_distance
from airwaytree.treespace.small_trees import pairwise_distances, splits

__all__ = ["geodesic_distance", "pairwise_distances", "splits"]
