"""Speed and memory of extraction, beside scikit-image + skan + edt and kimimaro."""

import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from airwaytree.centerline import Segment, extract, extract_tree, rasterise, read_mask, write_segmentation
from airwaytree.morphometry import measure_bifurcations, measure_branches
from airwaytree.synthetic import synthetic_airways
from airwaytree.tree import Tree, read_tree, write_tree

DEEP_FOLDERS = ("labelled-masks", "masks", "five-segmenters")


def cropped(image):
    """The foreground's bounding box, found from projections, which is the quickest way that numpy has."""
    array = sitk.GetArrayViewFromImage(image)
    rows = array.max(axis=2) > 0
    k, j = (np.flatnonzero(rows.any(axis=axis)) for axis in (1, 0))
    slab = array[k[0] : k[-1] + 1, j[0] : j[-1] + 1]
    i = np.flatnonzero(slab.max(axis=(0, 1)))
    return np.pad(slab[:, :, i[0] : i[-1] + 1] > 0, 1)


def with_thinning(image):
    import edt
    import skan
    from skimage.morphology import skeletonize

    lumen, spacing = cropped(image), image.GetSpacing()[::-1]
    radii = edt.edt(lumen, anisotropy=spacing)
    return skan.summarize(skan.Skeleton(skeletonize(lumen) * radii, spacing=spacing), separator="_")


def with_kimimaro(image):
    import kimimaro

    return kimimaro.skeletonize(
        cropped(image).T.view(np.uint8),
        teasar_params={"scale": 1.5, "const": 2, "pdrf_scale": 100_000, "pdrf_exponent": 4},
        anisotropy=image.GetSpacing(),
        fix_branching=False,
        progress=False,
    )


def seconds(function, *arguments, repeats=1, clock=time.perf_counter):
    times = []
    for _ in range(repeats):
        start = clock()
        function(*arguments)
        times.append(clock() - start)
    return min(times)


def peak_mb(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def on_grid(tree, size):
    """The tree drawn in a 350 mm field of view of this many voxels."""
    image = rasterise(tree, [350 / side for side in size])
    return sitk.ConstantPad(image, [0, 0, 0], np.subtract(size, image.GetSize()).clip(min=0).tolist())


def against_peers(data):
    small = rasterise(synthetic_airways().tree, 1.0)
    for method in (extract_tree, with_thinning, with_kimimaro):
        method(small)  # imports and compilation are not counted
    print("| Mask | Lumen voxels | Ours, s | Thinning + skan + edt, s | kimimaro, s | Speed-up | Our peak, MB |")
    print("|---|---|---|---|---|---|---|")
    paths = [path for folder in DEEP_FOLDERS for path in sorted((data / folder).glob("*.nii.gz"))] if data else []
    for path in [None, *paths]:
        image = sitk.ReadImage(path) if path else on_grid(synthetic_airways().tree, (512, 512, 700))
        ours = seconds(extract_tree, image, repeats=2)
        peers = seconds(with_thinning, image), seconds(with_kimimaro, image, repeats=2)
        print(
            f"| {path.name if path else 'synthetic'} | {len(read_mask(image)):,} | {ours:.2f} | {peers[0]:.2f} | "
            f"{peers[1]:.2f} | {min(peers) / ours:.1f}x | {peak_mb(extract_tree, image):.0f} |",
            flush=True,
        )


def by_mask_size(folder):
    print("\n| Synthetic mask | Lumen voxels | Read .nii.gz, s | Extract, s | Write .seg.nrrd, s | Peak, MB |")
    print("|---|---|---|---|---|---|")
    for size in [(256, 256, 300), (512, 512, 700), (1024, 1024, 1500)]:
        path = folder / "mask.nii.gz"
        sitk.WriteImage(on_grid(synthetic_airways().tree, size), path, True, 1)
        reading, mask = seconds(read_mask, path), read_mask(path)
        values = extract(mask).voxel_branches % 20 + 1
        writing = seconds(write_segmentation, folder / "a.seg.nrrd", mask, values, [Segment(1, "a", (1, 0, 0))])
        print(
            f"| {' x '.join(map(str, size))} | {len(mask):,} | {reading:.2f} | {seconds(extract, mask):.2f} | "
            f"{writing:.2f} | {peak_mb(extract, replace(mask)):.0f} |",
            flush=True,
        )


def by_tree_size(folder):
    print("\n| Branches | Measure, ms | Write tree.json, ms | Read tree.json, ms |\n|---|---|---|---|")
    for count in (51, 501, 5001):
        points = np.random.default_rng(0).normal(size=(count, 20, 3))
        parents = (np.arange(count) - 1) // 2
        for branch in range(1, count):
            points[branch] += points[parents[branch], -1] - points[branch, 0]
        tree, path = Tree.from_branches(parents, points, np.ones((count, 20))), folder / "tree.json"
        measuring = seconds(measure_branches, tree) + seconds(measure_bifurcations, tree)
        writing, reading = seconds(write_tree, path, tree, repeats=2), seconds(read_tree, path, repeats=2)
        print(f"| {count} | {1000 * measuring:.1f} | {1000 * writing:.1f} | {1000 * reading:.1f} |")


def main(data: Path | None) -> None:
    against_peers(data)
    with tempfile.TemporaryDirectory() as folder:
        by_mask_size(Path(folder))
        by_tree_size(Path(folder))
