"""The time that naming takes, by the size of the tree and of the atlas. No peer is available to run."""

import tempfile
import timeit
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from airwaytree import Tree, name_bronchi
from airwaytree.labeling import build_atlas, bundled_atlas, read_atlas, write_atlas
from Testing.benchmarks.names_from_masks import print_table
from Testing.labeling.helpers import synthetic, without


def forked(tree, branches):
    """Synthetic twigs added at the tips until the tree has this many branches."""
    rng, parents = np.random.default_rng(0), tree.parents.tolist()
    points = [tree.points[tree.span(branch)] for branch in range(len(tree))]
    tips = np.flatnonzero(tree.child_counts == 0).tolist()
    for tip in tips:
        for _ in range(2 if len(points) < branches else 0):
            tips.append(len(points))
            parents.append(tip)
            points.append(np.linspace(points[tip][-1], points[tip][-1] + rng.normal(0, 2, 3), 6))
    return Tree.from_branches(parents, points)


def cost(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{min(timeit.repeat(call, number=1, repeat=3)):.2f} s, {peak / 1e6:.0f} MB"


def main(data):
    usual, atlas = synthetic().tree, bundled_atlas()
    shapes = {
        method: {k: np.resize(v, (1000, *v.shape[1:])) for k, v in own.items()} for method, own in atlas.shapes.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        write_atlas(Path(folder) / "large.npz", replace(atlas, shapes=shapes))
        large = read_atlas(Path(folder) / "large.npz")
    cases = [
        (without(synthetic(), usual.generations > 4).tree, atlas),
        (usual, atlas),
        (forked(usual, 5000), atlas),
        (usual, large),
    ]
    rows = [
        {"Branches": len(tree), "Atlas trees": len(own.shapes["default"]["Trachea"])}
        | {
            method: cost(lambda t=tree, a=own, m=method: name_bronchi(t, a, method=m))
            for method in ("default", "paper")
        }
        for tree, own in cases
    ]
    print_table("Naming a synthetic tree on one core", rows)

    rows = []
    for count in (10, 100, 1000):
        trees = [replace(synthetic(seed % 10), subject=str(seed)) for seed in range(count)]
        seconds = timeit.timeit(lambda trees=trees: build_atlas(trees, population=True, steps=1), number=1)
        rows.append({"Trees": count, "Before training, whose time is fixed (s)": seconds})
    print_table("Building an atlas", rows)
