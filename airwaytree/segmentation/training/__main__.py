"""Trains the segmenter: first on CTs synthesised from airway masks, then on labelled CTs as well."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree.errors import InputError
from airwaytree.images import read_ct, read_mask
from airwaytree.segmentation.training.fitting import first_weights, fit
from airwaytree.segmentation.training.volumes import Volume, scan_volume, synthetic_volume

SYNTHETIC_RATE, SCAN_RATE = 3e-3, 2e-3


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m airwaytree.segmentation.training", description=__doc__)
    parser.add_argument("--masks", nargs="+", type=Path, required=True, help="deep airway masks, which need no CT")
    parser.add_argument("--scan", nargs=2, type=Path, action="append", required=True, metavar=("CT", "MASK"))
    parser.add_argument("--out", type=Path, required=True, help="a new folder, for segmenter.npz")
    parser.add_argument("--steps", nargs=2, type=int, default=(4500, 6000), metavar=("SYNTHETIC", "SCANS"))
    parser.add_argument("--leave-one-out", type=int, metavar="STEPS", help="also write without-CT.npz for each scan")
    arguments = parser.parse_args(words)
    try:
        arguments.out.mkdir(parents=True)
        masks = enumerate(map(read_mask, arguments.masks))
        synthetic = [synthetic_volume(mask, np.random.default_rng(seed)) for seed, mask in masks]
        scans = [scan_volume(read_ct(ct), read_mask(mask), np.random.default_rng(0)) for ct, mask in arguments.scan]
    except (InputError, OSError) as error:
        parser.error(str(error))

    start = fit(first_weights(0), [synthetic], arguments.steps[0], SYNTHETIC_RATE, seed=0)

    def write(name: str, scans: list[Volume], steps: int) -> None:
        weights = fit(start, [scans, scans, scans, synthetic], steps, SCAN_RATE, seed=1)
        halved: dict[str, Any] = {layer: values.astype(np.float16) for layer, values in weights.items()}
        np.savez_compressed(arguments.out / name, **halved)

    write("segmenter.npz", scans, arguments.steps[1])
    for n, (ct, _) in enumerate(arguments.scan if arguments.leave_one_out else []):
        write(f"without-{ct.name.split('.')[0]}.npz", scans[:n] + scans[n + 1 :], arguments.leave_one_out)


if __name__ == "__main__":
    main()
