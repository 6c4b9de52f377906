"""Masks and their files. This is the only package that knows a header: LPS and [k, j, i] stop here."""

from airwaytree.errors import NotAMaskError
from airwaytree.images.choosing import LabelImage, StoredSegment
from airwaytree.images.ct import CT
from airwaytree.images.files import input_files
from airwaytree.images.lungs import Lungs
from airwaytree.images.mask import Mask
from airwaytree.images.rasterise import rasterise
from airwaytree.images.reading import IMAGE_SUFFIXES, read_mask
from airwaytree.images.writing import Segment, write_segmentation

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
    "rasterise",
    "read_mask",
    "write_segmentation",
]
