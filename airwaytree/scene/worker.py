"""The child process for work that has no command of its own. It needs no Slicer.

python -m airwaytree.scene.worker extract|grow|report FOLDER
"""

import sys
from pathlib import Path

from airwaytree.centerline import extract
from airwaytree.errors import InputError
from airwaytree.growth import grow_tree
from airwaytree.images import Mask
from airwaytree.rules import bundled_model
from airwaytree.scene.choices import Choices
from airwaytree.scene.packing import Packed, pack, unpack
from airwaytree.scene.solving import solve
from airwaytree.study import write_report
from airwaytree.study.settings import Point

# The files in the folder. The detail is the seed to grow from, or the title of the report.
PACKED, CHOICES, DETAIL, RESULT = "packed.txt", "choices.json", "detail.txt", "result"


def extracted(mask: Mask, root: Point | None) -> str:
    extraction = extract(mask, root)
    return pack(Packed(extraction.tree, extraction.mask, extraction.voxel_branches))


def main(task: str, folder: Path) -> None:
    packed, choices_text, detail = ((folder / name).read_text("utf-8") for name in (PACKED, CHOICES, DETAIL))
    choices, mask = Choices.from_text(choices_text), unpack(packed).mask
    if task == "extract" and mask is not None:
        (folder / RESULT).write_text(extracted(mask, choices.root))
    elif task == "grow":
        grown = grow_tree(choices.rule_model() or bundled_model(), mask, seed=int(detail))
        (folder / RESULT).write_text(pack(Packed(grown.tree)))
    else:
        write_report(folder / RESULT, solve(packed, choices), detail, choices.lung_volume_mm3)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except InputError as error:
        sys.exit(f"airwaytree: {error}")
