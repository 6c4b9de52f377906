"""Centerline trees, branching rules and bronchus names from CT airway segmentations."""

from airwaytree.exports import lazy_exports

__version__ = "0.3.0"

_HOMES = {
    "errors": ["InputError"],
    "tree": ["Tree", "read_tree", "write_tree"],
    "images": ["read_ct"],
    "segmentation": ["segment_ct"],
    "centerline": ["extract_tree"],
    "treespace": ["geodesic_distance"],
    "labeling": ["name_bronchi"],
    "study": ["Settings", "analyze", "analyze_tree", "find_route", "load_trees", "run_study", "write_case"],
    "study.corrections": ["read_corrections", "write_corrections"],
    "report": ["write_report"],
}
__all__ = [name for names in _HOMES.values() for name in names]
__getattr__ = lazy_exports(__name__, **_HOMES)  # so that `airwaytree --help` and Slicer's start-up stay quick
