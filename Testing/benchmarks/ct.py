"""From a CT to names through the command, in CPU time: by the scan's size, and beside a peer's segmentation alone.

AIRWAYTREE_CTS names a folder with a DICOM folder a scan. AIRWAYTREE_PEER is a command that segments the NIfTI file
that is put after it. It runs on PEER_SCAN only, as it takes minutes.
"""

import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from airwaytree.synthetic import synthetic_ct
from Testing.benchmarks.inputs import new_folder
from Testing.benchmarks.measuring import print_table, resident_mb

GRIDS = ((256, 256, 250), (512, 512, 500), (1024, 1024, 1000))
SCANS = ("lidc-0002", "lidc-0004", "lidc-0009", "lidc-0010", "radiogenomics")
PEER_SCAN = "lidc-0009"  # the smallest, where a fixed cost counts most


def cost(*words):
    """CPU seconds and peak MB of a command on one thread, with the processes that it starts."""
    environment, before = os.environ | {"OMP_NUM_THREADS": "1"}, sum(os.times()[2:4])
    mb = resident_mb(partial(subprocess.run, words, stdout=subprocess.DEVNULL, env=environment, check=True))
    return {"CPU s": sum(os.times()[2:4]) - before, "MB": round(mb)}


def analyze(path):
    return cost(sys.executable, "-m", "airwaytree", "analyze", path, "--out", new_folder())


def real_scans(data, scans):
    for name in SCANS:
        own = analyze(scans / name)
        yield {"": f"`analyze` {name}", **own, "Times ours": ""}
        if name == PEER_SCAN and "AIRWAYTREE_PEER" in os.environ:
            peer = cost(*shlex.split(os.environ["AIRWAYTREE_PEER"]), data / "ct" / f"{name}.nii.gz")
            yield {"": f"The peer, {name}", **peer, "Times ours": peer["CPU s"] / own["CPU s"]}


def by_size():
    ct = synthetic_ct()
    for grid in GRIDS:
        spacing, path = np.array(ct.GetSize()) * ct.GetSpacing() / grid, new_folder() / "ct.nii"
        nearest = sitk.sitkNearestNeighbor  # ten times quicker than interpolating, and the cost is the same
        sitk.WriteImage(sitk.Resample(ct, grid, sitk.Transform(), nearest, ct.GetOrigin(), spacing), path)
        yield {"": " x ".join(map(str, grid)), "The scan itself, MB": round(2 * np.prod(grid) / 1e6), **analyze(path)}
        path.unlink()


def main(data):
    if data and "AIRWAYTREE_CTS" in os.environ:
        print_table("From DICOM to names", real_scans(data, Path(os.environ["AIRWAYTREE_CTS"])))
    print_table("By the synthetic CT's grid", by_size())
