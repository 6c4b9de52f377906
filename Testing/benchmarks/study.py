"""The `analyze` process beside its peers, reruns, workers, memory over a long study, routes and reports."""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

from airwaytree import Tree
from airwaytree.study import analyze_tree, find_route, write_case, write_report
from airwaytree.synthetic import synthetic_airways
from Testing.benchmarks.centerline import on_grid, seconds, with_kimimaro, with_thinning
from Testing.study.helpers import save_mask, save_tree, shallow_tree

PEERS = {"thinning + skan + edt": with_thinning, "kimimaro": with_kimimaro}
best = partial(seconds, repeats=3)
COMMAND = [sys.executable, "-m", "airwaytree"]
# A child's peak memory starts at its parent's, so a small parent of its own measures it.
PEAK_MB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def main(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        whole_process(folder, data)
        workers_and_reruns(folder, data)
        memory_over_a_study(folder)
        one_tree(folder)


def whole_process(folder, data):
    masks = {
        "synthetic, small": save_mask(folder / "small.nii.gz", shallow_tree(0)),
        "synthetic": padded_mask(folder / "usual.nii.gz", (512, 512, 700)),
    }
    if data:
        masks |= {"atm-001": data / "labelled-masks/atm-001.nii.gz", "aeropath-1": data / "masks/aeropath-1.nii.gz"}
    masks["synthetic, large"] = padded_mask(folder / "large.nii.gz", (1024, 1024, 1500))
    for peer in PEERS.values():
        read_and_skeletonise(peer, masks["synthetic, small"])  # warm: imported, and compiled by numba

    heading("Mask", "Voxels", "`analyze`, cold (s)", "Peak (MB)", "Fastest peer, warm (s)", "Ours / peer")
    for name, path in masks.items():
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        repeats, out = 1 if "large" in name else 3, folder / "one"
        ours = min(analyze_afresh([path], out) for _ in range(repeats))
        shutil.rmtree(out)
        peak = float(subprocess.check_output([sys.executable, "-c", PEAK_MB, *COMMAND, "analyze", path, "--out", out]))
        cells = [name, " x ".join(map(str, reader.GetSize())), f"{ours:.2f}", f"{peak:.0f}"]
        if "large" in name:
            row(*cells, "not run", "")
        else:
            theirs, peer = min((best(read_and_skeletonise, PEERS[name], path, repeats=2), name) for name in PEERS)
            row(*cells, f"{theirs:.2f} ({peer})", f"{ours / theirs:.2f}")
    print("\nA peer only reads, crops and skeletonises, with radii.")
    print(f"`airwaytree --help` takes {best(run, '--help'):.2f} s.\n")


def read_and_skeletonise(peer, path):
    return peer(sitk.ReadImage(str(path)))


def workers_and_reruns(folder, data):
    if data:
        paths = sorted([*data.glob("*/*.nii.gz"), *data.glob("*/*.nrrd"), *data.glob("*/*/airway.nii.gz")])
        masks = [(path.absolute(), "512-" if path.name.startswith("luna") else "") for path in paths]
    else:
        masks = [(folder / "usual.nii.gz", "")] * 30
    manifest, out = folder / "masks.csv", folder / "many"
    manifest.write_text(
        "case,mask,labels\n" + "".join(f'{n},"{path}",{labels}\n' for n, (path, labels) in enumerate(masks))
    )
    one, two = (analyze_afresh([manifest, "--workers", workers], out) for workers in ("1", "2"))
    again = best(run, "analyze", manifest, "--out", out)
    heading("Masks", "One worker (s)", "Two (s)", "Speed-up", "Rerun (s)", "Rerun / two workers")
    row(len(masks), f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", f"{again:.2f}", f"{again / two:.3f}")
    print()


def memory_over_a_study(folder):
    save_tree(folder / "small.json", shallow_tree(0))
    heading("Small cases, a tenth of them masks", "Time (s)", "Rerun (s)", "Main process (MB)", "Largest worker (MB)")
    for count in (100, 1000):
        lines = [f"case-{n},small.{'json' if n % 10 else 'nii.gz'}" for n in range(count)]
        (folder / "study.csv").write_text("\n".join(["case,mask", *lines]))
        words = ["analyze", folder / "study.csv", "--out", folder / f"study-{count}", "--workers", "2"]
        main_bytes = worker_bytes = 0
        start = time.perf_counter()
        with psutil.Popen([*COMMAND, *words, "--progress-lines"], stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                try:
                    main_bytes = max(main_bytes, process.memory_info().rss)
                    worker_bytes = max([worker_bytes, *(child.memory_info().rss for child in process.children())])
                except psutil.NoSuchProcess:
                    pass
                process.stdout.readline()
        assert process.returncode == 0
        elapsed, again = time.perf_counter() - start, best(run, *words)
        row(count, f"{elapsed:.1f}", f"{again:.2f}", main_bytes >> 20, worker_bytes >> 20)
    print()


def one_tree(folder):
    usual = synthetic_airways().tree
    heading("Branches", "`analyze_tree` (s)", "`write_case` (s)", "`find_route` (ms)", "`write_report` (s)")
    for tree in (shallow_tree(0), usual, with_twigs(usual, 4)):
        analysis = analyze_tree(tree)
        row(
            len(tree),
            f"{best(analyze_tree, tree):.2f}",
            f"{best(write_case, folder / 'case', analysis):.2f}",
            f"{1000 * best(find_route, analysis, (70, -35, -55)):.1f}",
            f"{best(write_report, folder / 'report.html', analysis, repeats=2):.2f}",
        )


def with_twigs(tree, generations):
    """Every tip forks this many times more."""
    parents, random = tree.parents.tolist(), np.random.default_rng(0)
    points, radii = ([values[tree.span(b)] for b in range(len(tree))] for values in (tree.points, tree.radii))
    tips = np.flatnonzero(tree.child_counts == 0).tolist()
    for _ in range(generations):
        first = len(parents)
        for tip in tips * 2:
            start, step = points[tip][-1], 0.6 * (points[tip][-1] - points[tip][0]) + random.normal(0, 1.5, 3)
            parents.append(tip)
            points.append(np.linspace(start, start + step, 6))
            radii.append(np.full(6, 0.6))
        tips = list(range(first, len(parents)))
    return Tree.from_branches(parents, points, radii)


def padded_mask(path, size):
    sitk.WriteImage(on_grid(synthetic_airways().tree, size), str(path), True, 1)
    return path


def analyze_afresh(words, out):
    shutil.rmtree(out, ignore_errors=True)
    return best(run, "analyze", *words, "--out", out, repeats=1)


def run(*words):
    subprocess.run([*COMMAND, *words], check=True, stdout=subprocess.DEVNULL)


def heading(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
