"""Our speed beside the peers', in one run: scikit-image + skan + edt, kimimaro, and hmmlearn. Naming has no peer."""

import time
from functools import partial

import numpy as np
import SimpleITK as sitk

from airwaytree import extract_tree, read_tree
from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import assign_rules
from Testing.benchmarks import inputs
from Testing.benchmarks.command import command
from Testing.benchmarks.measuring import allocated_mb, print_table, resident_mb, seconds
from Testing.rules.cohorts import THREE_RULES, cohort, hmmlearn_rows, hmmlearn_twin, written_out_paths

HMMLEARN_FITS = 2  # of the ten; the rest are taken to cost the same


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


def best(function, *arguments):
    return seconds(lambda: partial(function, *arguments), repeats=3)


def centerlines(name, path):
    image = sitk.ReadImage(path)
    ours, thinning, kimimaro = (best(method, image) for method in (extract_tree, with_thinning, with_kimimaro))
    peer = min(thinning, kimimaro)
    whole, reading = seconds(partial(command, "analyze", path), repeats=3), best(sitk.ReadImage, path)
    return {
        "Mask": name,
        "Voxels": " x ".join(map(str, image.GetSize())),
        "`extract_tree`": f"{ours:.2f} s, {allocated_mb(partial(extract_tree, image)):.0f} MB",
        "Thinning + skan + edt": f"{thinning:.2f} s",
        "kimimaro": f"{kimimaro:.2f} s",
        "Speed-up": peer / ours,
        "The `analyze` process, cold": f"{whole:.2f} s, {resident_mb(command('analyze', path)):.0f} MB",
        "The faster peer with reading, warm": f"{reading + peer:.2f} s",
        "Ours / peer": f"{whole / (reading + peer):.2f}",
    }


def fitting():
    from hmmlearn.hmm import GaussianHMM

    ours = seconds(partial(command, "fit", inputs.folder_to_fit(150), "--rules", 3))
    rows, start = hmmlearn_rows([measure_bifurcations(tree) for tree in inputs.trees_to_fit(150)]), time.perf_counter()
    for seed in range(HMMLEARN_FITS):  # "scaling" is the faster of hmmlearn's two implementations, and not its default
        GaussianHMM(3, n_iter=500, random_state=seed, implementation="scaling").fit(*rows)
    theirs = (time.perf_counter() - start) * 10 / HMMLEARN_FITS
    return {
        "The whole `fit --rules 3` command": f"{ours:.2f} s",
        f"Ten hmmlearn fits ({HMMLEARN_FITS} timed)": f"{theirs:.0f} s",
        "Speed-up": theirs / ours,
    }


def assigning(generations):
    twin = hmmlearn_twin(THREE_RULES).set_params(implementation="scaling")
    (forks,) = cohort(THREE_RULES, 1, generations=generations)
    rows = hmmlearn_rows([forks])
    ours, theirs = best(assign_rules, forks, THREE_RULES), best(lambda: (twin.decode(*rows), twin.score_samples(*rows)))
    return {
        "Branches": 2 * len(written_out_paths(forks)) - 1,
        "`assign_rules` (ms)": 1000 * ours,
        "hmmlearn on the paths (ms)": 1000 * theirs,
        "Speed-up": theirs / ours,
    }


def sweep(data):
    files = sorted((data / "labelled-trees").glob("*.json"))[:50]
    return {
        "Bifurcations": sum(len(measure_bifurcations(read_tree(file))) for file in files),
        "The whole `fit --rules 2-19` command (s)": seconds(partial(command, "fit", *files, "--rules", "2-19")),
    }


def main(data):
    for method in (extract_tree, with_thinning, with_kimimaro):
        method(sitk.ReadImage(inputs.mask_file(inputs.GRIDS[0])))  # imports and compilation are not counted
    masks = [("synthetic", inputs.mask_file(grid)) for grid in inputs.GRIDS]
    masks += [(path.name, path) for path in inputs.deep_masks(data)]
    print_table("Centerlines; a peer only crops and skeletonises, with radii", (centerlines(*mask) for mask in masks))
    print_table("Three rules, ten starts, 150 synthetic trees of 128 paths", [fitting()])
    print_table("Assigning rules", map(assigning, (5, 8, 11)))
    if data:
        print_table("The paper's sweep, ten starts, 50 real trees", [sweep(data)])
