"""From a mask to a centerline tree, and back."""

from airwaytree.centerline.extraction import Extraction, extract, extract_tree
from airwaytree.centerline.mask import Mask, NotAMaskError
from airwaytree.centerline.rasterise import rasterise
from airwaytree.centerline.reading import IMAGE_SUFFIXES, read_mask
from airwaytree.centerline.segmentation import Segment, write_segmentation

__all__ = [
    "IMAGE_SUFFIXES",
    "Extraction",
    "Mask",
    "NotAMaskError",
    "Segment",
    "extract",
    "extract_tree",
    "rasterise",
    "read_mask",
    "write_segmentation",
]
