"""Lung segments and routes on real lobe masks, none of which the weights have seen. It takes about a minute."""

import os
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial import KDTree

from airwaytree.images import Lungs, read_mask
from airwaytree.images.ct import read_ct
from airwaytree.images.reading import open_image
from airwaytree.labeling.nomenclature import LOBES, VALUES, lobe_of
from airwaytree.planning.division import branch_territories
from airwaytree.planning.supply import TERRITORIES
from airwaytree.study import Settings, analyze, find_route, write_case
from Testing.benchmarks.measuring import print_table

POINTS, ROUTES, DEEP = 20_000, 60, 40
LOBE_OF_VALUE = np.array([None, *map(lobe_of, VALUES)])
LUNA_OF_CT = {"lidc-0009": "luna-16", "lidc-0010": "luna-23"}


def luna_lobes(path):
    image = open_image(path)
    return [image.airway(f"{value},{value + 512}") for value in range(4, 9)]


def cases(data):
    for path in sorted(data.glob("with-lobes/luna-*.nrrd")):
        yield analyze(path, Settings(labels="512-")), luna_lobes(path)
    folder = data / "with-lobes/medrad-1"
    yield analyze(folder / "airway.nii.gz"), [read_mask(folder / f"{lobe}.nii.gz") for lobe in LOBES]


def sample(lobes, count):
    """Random voxels' RAS points, and their lobes."""
    random = np.random.default_rng(0)
    starts, stops = np.hstack([[lobe.starts, lobe.stops] for lobe in lobes])
    runs = random.choice(len(starts), count, p=(stops - starts) / (stops - starts).sum())
    ijk = np.unravel_index(random.integers(starts[runs], stops[runs]), lobes[0].size, order="F")
    points = np.column_stack([*ijk, np.ones(count)]) @ lobes[0].ijk_to_ras[:3].T
    return points, np.repeat(LOBES, [len(lobe.starts) for lobe in lobes])[runs]


def alone(analysis, lobes):
    return replace(analysis, lungs=Lungs((Lungs(tuple(lobes)).mask,)))


def lobes_at(analysis, points):
    return LOBE_OF_VALUE[analysis.lung_segments.values_at(points)]


def scores(analysis, lobes):
    points, truth = sample(lobes, POINTS)
    given, lungs = replace(analysis, lungs=Lungs(tuple(lobes[::-1]))), alone(analysis, lobes)
    named = np.array(analysis.naming.lobes, dtype=object)[analysis.tree.point_branches]
    nearest = named[named.astype(bool)][KDTree(analysis.tree.points[named.astype(bool)]).query(points)[1]]
    found = lobes_at(lungs, points)
    places = map(lungs.lung_segments.locate, points[:200])
    ends = [analysis.naming.lobes[find_route(given, point).branches[-1]] for point in points[:ROUTES]]
    return {
        "With a lobe mask": lobes_at(given, points) == truth,
        "Lungs alone": found == truth,
        "Lungs alone: no lobe given": ~found.astype(bool),
        "Lungs alone: it or the runner-up": [
            lobe in (place.lobe, place.runner_up_lobe) for place, lobe in zip(places, truth, strict=False)
        ],
        "The nearest airway's": nearest == truth,
        "Routes that end in another lobe, with a lobe mask": [
            end not in (None, lobe) for end, lobe in zip(ends, truth, strict=False)
        ],
    }


def changes_without_a_bronchus(analysis, lungs):
    """For each segmental or lobar bronchus in turn, how far the other volumes that are still given move without it."""

    def volumes(one):
        return {row.code: row.volume_ml for row in replace(one, lungs=lungs).lung_segments.territories}

    before, codes = volumes(analysis), branch_territories(analysis.naming)
    for gone in (*LOBES, *TERRITORIES):
        # The names are kept, so that this measures the division and not the labeller.
        lost = np.array([code is not None and gone in (code, lobe_of(code)) for code in codes])
        after = volumes(replace(analysis, tree=replace(analysis.tree, leaked=analysis.tree.leaked | lost)))
        assert after[gone] is None or lungs.parts[1:]
        yield from (abs(after[code] / before[code] - 1) for code in after if after[code] and before[code])


def added_seconds(analysis, lungs, ct):
    def cost(**changes):
        with TemporaryDirectory() as folder:
            start = time.process_time()
            write_case(Path(folder), replace(analysis, **changes))
            return time.process_time() - start

    return min(cost(lungs=Lungs(lungs.parts), ct=ct) for _ in range(3)) - min(cost(lungs=None, ct=ct) for _ in range(3))


def with_ct(data):
    for name, luna in LUNA_OF_CT.items():
        if scan := find_ct(data, name):
            lobes, ct = luna_lobes(data / f"with-lobes/{luna}.nrrd"), read_ct(scan)
            analysis = alone(analyze(data / f"ct/{name}-airway.nii.gz"), lobes)
            points, truth = sample(lobes, POINTS)
            seeing = replace(analysis, ct=ct)
            around = np.random.default_rng(0).normal(size=(200, 3))
            around = seeing.lung_segments.fissures[:, None, :3] + 3 * around / np.linalg.norm(around, axis=1)[:, None]
            yield {
                "Scan": name,
                "Airways alone (%)": 100 * np.mean(lobes_at(analysis, points) == truth),
                "With fissures (%)": 100 * np.mean(lobes_at(seeing, points) == truth),
                "Fissure points within 3 mm of a true one (%)": 100
                * np.mean(sum(lobe.contains(around).any(axis=1) for lobe in lobes) > 1),
                "CPU s added, files included": f"{added_seconds(analysis, analysis.lungs, ct):.2f}",
            }


def find_ct(data, name):
    folders = [data / "ct", *map(Path, filter(None, [os.environ.get("AIRWAYTREE_CTS")]))]
    return next((path for folder in folders for path in (*folder.glob(f"{name}.*"), *folder.glob(name))), None)


def main(data):
    if data is None:
        print("This needs AIRWAYTREE_DATA.")
        return
    named = [(analysis, lobes) for analysis, lobes in cases(data) if not analysis.naming.withheld]
    results = [(len(analysis.tree) >= DEEP, scores(analysis, lobes)) for analysis, lobes in named]
    groups = {f"{DEEP} branches or more": True, "Fewer": False}
    groups = {name: [one for deep, one in results if deep == wanted] for name, wanted in groups.items()}

    def spread(values):
        shares = [100 * np.mean(one) for one in values]
        return f"{np.mean(shares):.1f} ({min(shares):.1f} to {max(shares):.1f})"

    print_table(
        "Random points whose lobe is right, in percent: the mean of the cases, and their range",
        (
            {"": key} | {f"{name} ({len(own)})": spread(one[key] for one in own) for name, own in groups.items()}
            for key in results[0][1]
        ),
    )
    print_table("What fissures add", with_ct(data))
    deepest = sorted(named, key=lambda case: -len(case[0].tree))[:3]
    forms = {"Lungs alone": lambda lobes: (Lungs(tuple(lobes)).mask,), "With a lobe mask": tuple}
    moves = {
        name: 100 * np.array([m for one, lobes in deepest for m in changes_without_a_bronchus(one, Lungs(form(lobes)))])
        for name, form in forms.items()
    }
    print_table(
        "Volumes still given when one bronchus of the three deepest trees is taken away",
        (
            {"": name, "Volumes": len(own), "Over 5% off": int((own > 5).sum()), "Worst (%)": float(own.max())}
            for name, own in moves.items()
        ),
    )
