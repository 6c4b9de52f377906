"""Speed of the branching rules, beside hmmlearn.

To stay short, this times two hmmlearn fits and scales them to ten. For all ten, run
`python -m Testing.benchmarks.rules --full`.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from airwaytree.morphometry import measure_bifurcations
from airwaytree.rules import assign_rules, bundled_model, fit_rules, grow_tree
from airwaytree.tree import read_tree, write_tree
from Testing.rules.cohorts import THREE_RULES, cohort, full_tree, hmmlearn_rows, hmmlearn_twin, written_out_paths


def main(data: Path | None, hmmlearn_fits: int = 2) -> None:
    whole_command(hmmlearn_fits)
    applying()
    scaling()
    if data:
        sweep(data)


def seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def fit_command(inputs, rules, repeats):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "airwaytree", "fit", *inputs, "--rules", rules, "--out", out]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def whole_command(hmmlearn_fits):
    from hmmlearn.hmm import GaussianHMM

    rng = np.random.default_rng(0)
    trees = [full_tree(THREE_RULES, rng) for _ in range(150)]
    with tempfile.TemporaryDirectory() as folder:
        for index, tree in enumerate(trees):
            write_tree(Path(folder) / f"{index}.json", tree)
        ours = fit_command([folder], "3", repeats=3)
    rows = hmmlearn_rows([measure_bifurcations(tree) for tree in trees])
    # "scaling" is the faster of hmmlearn's two implementations, and not its default.
    peers = [GaussianHMM(3, n_iter=500, random_state=seed, implementation="scaling") for seed in range(hmmlearn_fits)]
    theirs = seconds(lambda: [peer.fit(*rows) for peer in peers], repeats=1) * 10 / hmmlearn_fits
    print("| Three rules, ten starts, 150 synthetic trees of 128 paths | Seconds | Times ours |\n|---|---|---|")
    print(f"| The whole `airwaytree fit --rules 3` command | {ours:.2f} | 1 |")
    print(f"| Ten hmmlearn fits to convergence ({hmmlearn_fits} timed) | {theirs:.0f} | {theirs / ours:.0f} |\n")


def applying():
    print("| Assigning rules: branches | Ours (ms) | hmmlearn on the paths (ms) | Ratio |\n|---|---|---|---|")
    twin = hmmlearn_twin(THREE_RULES).set_params(implementation="scaling")
    for generations in (5, 8, 11):
        (forks,) = cohort(THREE_RULES, 1, generations=generations)
        rows = hmmlearn_rows([forks])
        ours = seconds(lambda forks=forks: assign_rules(forks, THREE_RULES))
        theirs = seconds(lambda rows=rows: (twin.decode(*rows), twin.score_samples(*rows)))
        branches = 2 * len(written_out_paths(forks)) - 1
        print(f"| {branches} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.1f} |")
    print()


def scaling():
    print("| Trees | Fit three rules (s) | Its peak allocation (MB) | With the tree likelihood (s) | Grow (s) |")
    print("|---|---|---|---|---|")
    everyone, model = cohort(THREE_RULES, 500), bundled_model()
    for count in (5, 50, 500):
        trees = everyone[:count]
        path = seconds(lambda trees=trees: fit_rules(trees, 3), repeats=2)
        tree = seconds(lambda trees=trees: fit_rules(trees, 3, likelihood="tree"), repeats=1)
        grow = seconds(lambda count=count: [grow_tree(model, seed=seed) for seed in range(count)], repeats=1)
        tracemalloc.start()
        fit_rules(trees, 3, starts=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {count} | {path:.2f} | {peak / 1e6:.0f} | {tree:.2f} | {grow:.2f} |")
    print()


def sweep(data):
    files = sorted((data / "labelled-trees").glob("*.json"))[:50]
    forks = sum(len(measure_bifurcations(read_tree(file))) for file in files)
    print(f"| The paper's sweep on 50 real trees ({forks} bifurcations) | Seconds |\n|---|---|")
    print(f"| The whole `airwaytree fit --rules 2-19` command, ten starts | {fit_command(files, '2-19', 1):.0f} |\n")


if __name__ == "__main__":
    folder = os.environ.get("AIRWAYTREE_DATA")
    main(Path(folder) if folder else None, hmmlearn_fits=10 if "--full" in sys.argv else 2)
