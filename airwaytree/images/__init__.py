"""Masks and their files. This is the only package that knows a header: LPS and [k, j, i] stop here."""

from airwaytree.images.ct import CT, read_ct
from airwaytree.images.mask import Mask, NotAMaskError
from airwaytree.images.rasterise import rasterise
from airwaytree.images.reading import IMAGE_SUFFIXES, read_mask
from airwaytree.images.segmentation import Segment, write_segmentation

__all__ = [
    "CT",
    "IMAGE_SUFFIXES",
    "Mask",
    "NotAMaskError",
    "Segment",
    "rasterise",
    "read_ct",
    "read_mask",
    "write_segmentation",
]
