"""From a mask to a centerline tree, and back."""

from airwaytree.centerline.mask import Mask, NotAMaskError
from airwaytree.centerline.rasterise import rasterise

__all__ = ["Mask", "NotAMaskError", "rasterise"]
