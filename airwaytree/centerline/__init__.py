"""From a mask to a centerline tree. Each file is a stage, and `extraction` calls them in order.

A threshold called empirical was set by trial, on tube phantoms and on public adult masks (ATM'22, AeroPath, Med-RAD,
LUNA16).
"""

from airwaytree.centerline.extraction import LEFT_OUT, NOT_AIRWAY, Extraction, extract, extract_tree
from airwaytree.images import read_mask

__all__ = ["LEFT_OUT", "NOT_AIRWAY", "Extraction", "extract", "extract_tree", "read_mask"]
