"""The synthetic airways, as a segmentation to try the modules on."""

from typing import Any

import numpy as np
import slicer

from airwaytree.images import Segment, read_mask
from airwaytree.scene.inputs import SEGMENTATION
from airwaytree.scene.labelmaps import fill_segmentation


def load_sample(seed: int = 0) -> Any:
    from airwaytree.synthetic import synthetic_mask

    mask = read_mask(synthetic_mask(seed))
    node = slicer.mrmlScene.AddNewNodeByClass(SEGMENTATION, slicer.mrmlScene.GenerateUniqueName("SyntheticAirways"))
    node.CreateDefaultDisplayNodes()
    fill_segmentation(node, mask, np.ones(len(mask), dtype=np.uint8), [Segment(1, "Airways", (0.71, 0.89, 1.0))])
    return node
