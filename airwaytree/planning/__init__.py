"""The lung that each bronchus supplies (start at `division.py`), and routes to a target in it."""

from airwaytree.planning.division import divide_lungs
from airwaytree.planning.route import Route, find_route
from airwaytree.planning.segments import LungSegments, Place

__all__ = ["LungSegments", "Place", "Route", "divide_lungs", "find_route"]
