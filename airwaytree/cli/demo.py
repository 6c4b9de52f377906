"""airwaytree demo"""

import argparse
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.images import write_nifti
from airwaytree.report.picture import tree_figure
from airwaytree.storage import replacing
from airwaytree.study import analyze, run_study
from airwaytree.study.folder import REPORT, ResultFolder
from airwaytree.study.guard import guarded
from airwaytree.synthetic import synthetic_ct, synthetic_mask

CT = "synthetic-ct.nii.gz"
MASK = "synthetic-airway.nii.gz"  # the true lumen of that CT, to try a mask with
PICTURE = "demo.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("demo"), metavar="DIR", help="the folder to fill (default: demo)"
    )


def run(arguments: argparse.Namespace) -> None:
    out: Path = arguments.out
    if ResultFolder(out).record and not (out / MASK).exists():
        raise InputError(f"{out} holds the results of a study. Give the demo a folder of its own.")
    out.mkdir(parents=True, exist_ok=True)
    for name, make in ((CT, synthetic_ct), (MASK, synthetic_mask)):
        if not (out / name).exists():  # one that is there may have been edited, to see what happens
            write_nifti(out / name, make())
    (result,) = run_study([out / CT], out, report=True).cases
    if not result.succeeded:
        raise InputError(result.outcome.message)
    with guarded([out / PICTURE]), replacing(out / PICTURE) as scratch:
        tree_figure(analyze(result.folder)).savefig(scratch, dpi=150)
    row = result.row()
    print(f"Analyzed a synthetic CT: {row['total_airway_count']} airways, {row['segments_named']} segments named.")
    print(f"Picture: {out / PICTURE}")
    print(f"Report:  {out / result.folder.name / REPORT}")
