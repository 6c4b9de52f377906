"""Extraction against synthetic phantoms, and against plain thinning on real masks."""

from pathlib import Path

import numpy as np

from airwaytree.centerline import extract, extract_tree
from airwaytree.images import read_mask
from Testing.benchmarks.inputs import deep_masks
from Testing.centerline.phantoms import SPACINGS, dents, errors, matching, random_tubes, touching_tips, tunnel, voxelise
from Testing.centerline.thinning import points_outside, shares_covered, thinned

PHANTOMS = 12


def on_phantoms():
    print(
        "| Voxels, mm | Exact topology | Angle error, median / 95th, degrees | "
        "Worst diameter error from 4 voxels, coarsest / finest axis "
        "| With dents and a tunnel | With touching tips |\n|---|---|---|---|---|---|"
    )
    for number, spacing in enumerate(SPACINGS):
        found, damaged, touching = [], 0, 0
        for seed in range(1000 + number * PHANTOMS, 1000 + (number + 1) * PHANTOMS):
            truth = random_tubes(seed, radius=(5, 4, 3, 6)[seed % 4], aligned=seed % 3 == 0)
            shift, rng, pair = (0.5 * (seed % 2),) * 3, np.random.default_rng(seed), touching_tips(seed)
            found.append(errors(truth, extract_tree(voxelise(truth, spacing, shift)), spacing))
            holes = dents(truth, rng) + tunnel(truth, rng)
            damaged += matching(truth, extract_tree(voxelise(truth, spacing, shift, holes=holes))) is not None
            touching += matching(pair, extract_tree(voxelise(pair, spacing))) is not None
        exact = [result for result in found if result]
        angles, diameters, finer = map(np.concatenate, zip(*exact, strict=True))
        print(
            f"| {' x '.join(map(str, spacing))} | {len(exact)}/{PHANTOMS} | {np.median(angles):.2f} / "
            f"{np.percentile(angles, 95):.2f} | {np.abs(diameters).max():.1%} / {np.nanmax(np.abs(finer)):.1%} | "
            f"{damaged}/{PHANTOMS} | {touching}/{PHANTOMS} |",
            flush=True,
        )


def on_real_masks(data):
    print(
        "\n| Mask | Branches | Points outside the lumen | Thinning within its own distance from the wall "
        "| Within the lumen's radius | The same, reported removals aside "
        "| Within that radius and half a voxel's diagonal |\n|---|---|---|---|---|---|---|"
    )
    for path in deep_masks(data):
        mask = read_mask(path)
        extraction, image = extract(mask), mask.to_image(crop=True)
        tree = extraction.tree
        shares = " | ".join(f"{share:.1%}" for share in shares_covered(extraction, *thinned(image)))
        print(f"| {path.name} | {len(tree)} | {points_outside(tree, image)} | {shares} |", flush=True)


def main(data: Path | None) -> None:
    on_phantoms()
    if data:
        on_real_masks(data)
