"""Centerline trees, branching rules and bronchus names from CT airway segmentations."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Each name is imported on first use, so that `airwaytree --help` and Slicer's start-up stay quick.
_HOMES = {
    "InputError": "errors",
    "Tree": "tree",
    "read_tree": "tree",
    "write_tree": "tree",
    "extract_tree": "centerline",
    "geodesic_distance": "treespace",
    "name_bronchi": "labeling",
    "Settings": "study",
    "analyze": "study",
    "analyze_tree": "study",
    "find_route": "study",
    "load_trees": "study",
    "run_study": "study",
    "write_case": "study",
    "write_report": "study",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
