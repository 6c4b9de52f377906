"""From a mask to a centerline tree."""

from airwaytree.centerline.extraction import Extraction, extract, extract_tree
from airwaytree.images import read_mask

__all__ = ["Extraction", "extract", "extract_tree", "read_mask"]
