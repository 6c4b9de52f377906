"""Masks, CTs and their files. This is the only package that knows a header: LPS stops here."""

from airwaytree.errors import NotAMaskError
from airwaytree.images.choosing import LabelImage, StoredSegment
from airwaytree.images.ct import CT, is_ct, read_ct
from airwaytree.images.files import IMAGE_SUFFIXES, input_files
from airwaytree.images.lungs import Lungs
from airwaytree.images.mask import Mask
from airwaytree.images.rasterise import rasterise
from airwaytree.images.reading import read_lungs, read_mask
from airwaytree.images.writing import Segment, write_masks, write_nifti, write_segmentation

__all__ = [
    "CT",
    "IMAGE_SUFFIXES",
    "LabelImage",
    "Lungs",
    "Mask",
    "NotAMaskError",
    "Segment",
    "StoredSegment",
    "input_files",
    "is_ct",
    "rasterise",
    "read_ct",
    "read_lungs",
    "read_mask",
    "write_masks",
    "write_nifti",
    "write_segmentation",
]
