"""The child process for work that has no command of its own. It needs no Slicer.

python -m airwaytree.scene.worker extract FOLDER [R A S]
python -m airwaytree.scene.worker grow FOLDER SEED
"""

import sys
from pathlib import Path

from airwaytree.centerline import Mask, extract
from airwaytree.errors import InputError
from airwaytree.rules import read_model
from airwaytree.scene.packing import Packed, pack, unpack

MASK, MODEL, RESULT = "mask.txt", "model.json", "result.txt"


def extracted(mask: Mask, root: tuple[float, ...] | None) -> str:
    extraction = extract(mask, root)
    return pack(Packed(extraction.tree, extraction.mask, extraction.voxel_branches))


def main(task: str, folder_name: str, *numbers: str) -> None:
    folder = Path(folder_name)
    mask = unpack((folder / MASK).read_text()).mask
    if task == "extract" and mask is not None:
        print("progress 0 0 Extracting the centerlines", flush=True)
        result = extracted(mask, tuple(map(float, numbers)) or None)
    else:
        from airwaytree.rules import grow_tree

        print("progress 0 0 Growing a tree", flush=True)
        result = pack(Packed(grow_tree(read_model(folder / MODEL), mask, seed=int(numbers[0])).tree))
    (folder / RESULT).write_text(result)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        sys.exit(f"airwaytree: {error}")
