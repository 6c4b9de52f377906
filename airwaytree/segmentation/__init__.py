"""From a chest CT to both lungs and the airway lumen, with no seed point. The method is in docs/segmentation.md."""

from airwaytree.segmentation.segmenter import Segmented, segment_ct, segment_lungs, segmenter_name

__all__ = ["Segmented", "segment_ct", "segment_lungs", "segmenter_name"]
