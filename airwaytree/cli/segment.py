"""airwaytree segment: a CT's airways and lungs as a segmentation, and nothing more."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from airwaytree.cli import console
from airwaytree.images import Segment, input_files, write_masks
from airwaytree.study.guard import check_suffix, guarded
from airwaytree.study.sources import segmented

AIRWAY = Segment(1, "airway", (0.85, 0.80, 0.70))
RIGHT_LUNG = Segment(2, "right lung", (0.45, 0.65, 0.85))
LEFT_LUNG = Segment(3, "left lung", (0.50, 0.75, 0.55))


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ct", type=Path, metavar="CT", help="a chest CT: an image file, or a folder of DICOM files")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .seg.nrrd or .nii.gz file to write")
    console.add_progress(parser)


def run(arguments: Namespace) -> None:
    check_suffix(arguments.out, ".nrrd", ".nii.gz")
    with guarded([arguments.out], input_files(arguments.ct)):
        _, found = segmented(arguments.ct, console.progress(arguments))
        masks = {AIRWAY: found.airway, RIGHT_LUNG: found.right_lung, LEFT_LUNG: found.left_lung}
        write_masks(arguments.out, masks)
    console.tell(found.notes)
    volumes = ", ".join(f"{segment.name} {mask.volume_mm3 / 1000:.0f} mL" for segment, mask in masks.items())
    print(f"Wrote {arguments.out}: {volumes}. Segmenter: {found.segmenter}")
