"""From what a case stores to its analysis. The last few are remembered, because every click in a panel asks again."""

from dataclasses import replace
from functools import lru_cache

from airwaytree.centerline import Extraction
from airwaytree.errors import InputError
from airwaytree.scene.choices import Choices
from airwaytree.scene.packing import unpack
from airwaytree.study import Analysis, analyze_tree

unpacked = lru_cache(maxsize=4)(unpack)


@lru_cache(maxsize=4)
def solve(packed: str, choices: Choices) -> Analysis:
    tree, mask, voxel_branches = unpacked(packed)
    if tree is None:
        raise InputError("This case holds no tree. Press Apply.")
    analysis = analyze_tree(tree, choices.settings(), choices.corrections)
    if mask is None or voxel_branches is None:
        return analysis
    return replace(analysis, extraction=Extraction(tree, mask, voxel_branches))
