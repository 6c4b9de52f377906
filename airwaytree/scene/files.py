"""Whole scenes and sample data: a study's scene.mrb, and the synthetic sample."""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import slicer

from airwaytree.images import Segment, read_ct, read_mask
from airwaytree.labeling import bundled_atlas
from airwaytree.scene.case import SceneCase
from airwaytree.scene.display import draw
from airwaytree.scene.display.views import add_ct
from airwaytree.scene.headless import Headless
from airwaytree.scene.inputs import SEGMENTATION, Inputs
from airwaytree.scene.labelmaps import fill_segmentation
from airwaytree.scene.stored import UNKNOWN_ATLAS, choices_behind, pack, packed_from
from airwaytree.storage import replacing
from airwaytree.study import Analysis

_private_scene = cache(Headless)  # so that a user's open scene is left alone


def write_scene(path: Path, analysis: Analysis, name: str, atlas_file: str | Path | None) -> None:
    headless, settings = _private_scene(), analysis.settings
    atlas = str(Path(atlas_file).resolve()) if atlas_file else UNKNOWN_ATLAS
    is_bundled = settings.atlas in (None, bundled_atlas())
    choices = choices_behind(settings, analysis.corrections, None if is_bundled else atlas)
    volume = analysis.lungs.volume_mm3 if analysis.lungs else None
    choices = replace(choices, lung_volume_mm3=volume, segmenter=analysis.scan.segmenter)
    try:
        headless.add_view()
        case = SceneCase.create(headless.scene, name)
        case.store(pack(packed_from(analysis)), choices, Inputs(None))
        draw(case, analysis, "rules", is_new_tree=True)
        draw(case, analysis, "names", is_new_tree=False)
        case.node.SetParameter("aim_views", "1")  # there are no slice views here to aim
        if segments := case.results("names").get("segmentation"):
            segments.AddDefaultStorageNode()
            segments.GetStorageNode().SetCropToMinimumExtent(True)  # the scan's whole grid takes seconds and gigabytes
        with TemporaryDirectory() as folder, replacing(path) as scratch:
            bundle = Path(folder, "scene.mrb")  # Slicer takes the name of the folder inside it from this one
            if not headless.scene.WriteToMRB(str(bundle)):
                raise OSError(f"{path} could not be written. Check that the disk has room.")
            shutil.copyfile(bundle, scratch)
    finally:
        headless.scene.Clear()


def load_sample_ct(seed: int = 0) -> Any:
    """A synthetic chest CT around the airways of `load_sample`."""
    from airwaytree.synthetic import synthetic_ct

    ct = read_ct(synthetic_ct(seed))
    return add_ct(slicer.mrmlScene.GenerateUniqueName("SyntheticChestCT"), ct.hu, ct.ijk_to_ras)


def load_sample(seed: int = 0) -> Any:
    from airwaytree.synthetic import synthetic_mask

    mask = read_mask(synthetic_mask(seed))
    node = slicer.mrmlScene.AddNewNodeByClass(SEGMENTATION, slicer.mrmlScene.GenerateUniqueName("SyntheticAirways"))
    node.CreateDefaultDisplayNodes()
    fill_segmentation(node, mask, np.ones(len(mask), dtype=np.uint8), [Segment(1, "Airways", (0.71, 0.89, 1.0))])
    return node
