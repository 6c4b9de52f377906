"""Walls against synthetic CTs, and stenoses, Pi10 and the ratios under changes made to real scans.

A real CT is ct/NAME.nii.gz, ct/NAME.nrrd or a DICOM folder ct/NAME, beside its mask ct/NAME-airway.nii.gz.
"""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from airwaytree.centerline import extract, extract_tree
from airwaytree.images import read_ct
from airwaytree.morphometry import measure_walls
from airwaytree.study import analyze, analyze_tree, ratios_of
from Testing.benchmarks.inputs import deep_masks
from Testing.benchmarks.measuring import print_table
from Testing.centerline.phantoms import random_tubes
from Testing.morphometry.narrowing import narrowed
from Testing.morphometry.reslicing import resliced
from Testing.morphometry.scans import SCANNERS, scan, true_branches

SCANS = 6  # for each scanner
LOBAR = ("RUL", "RML", "RLL", "LUL", "LLL")

analysis_of = cache(analyze)


def half_maximum(ct, section):
    """A wall's width at half its height, on the rays that the fit found clear of vessels."""
    lumen, steps = section.lumen[section.measured], np.arange(-2, 4.5, 0.05)
    ways = (lumen - section.centre) / np.linalg.norm(lumen - section.centre, axis=1, keepdims=True)
    points = lumen[:, None] + steps[:, None] * ways[:, None]
    ijk = (points - ct.ijk_to_ras[:3, 3]) @ np.linalg.inv(ct.ijk_to_ras[:3, :3]).T
    widths = []
    for ray in ndimage.map_coordinates(ct.hu, np.moveaxis(ijk, -1, 0)[::-1], float, order=1):
        peak = np.where((steps > -0.5) & (steps < 2), ray, -np.inf).argmax()
        widths.append(sum(0.05 * np.argmax(side <= (side[0] + side.min()) / 2) for side in (ray[peak::-1], ray[peak:])))
    return np.median(widths)


def wall_errors(seed, scanner, uniform):
    """A row a true branch: the errors of the fit, of half maximum, and of the lumen's diameter."""
    rng, radii = np.random.default_rng(seed), random_tubes(seed, 4, 3.5).radii[::2]
    by_size = np.interp(radii, [radii.min(), radii.max()], [0.6, 1.5])
    walls = rng.uniform(0.6, 1.5) if uniform else by_size if seed % 2 else None
    densities = rng.uniform(-150, 60), rng.uniform(-900, -780), rng.choice([40, 250])
    made = scan(seed, scanner, *densities, radius=3.5, walls=walls, fat_mm=rng.uniform(-0.2, 0.5))
    tree, ct = extract_tree(made.mask), read_ct(made.ct)
    measured, found = measure_walls(tree, ct), true_branches(made.tree, tree)
    halves = [np.nan if measured.reasons[branch] else half_maximum(ct, measured.section(branch)) for branch in found]
    diameters = 2 * np.sqrt(measured.lumen_areas[found] / np.pi)
    return np.column_stack([measured.thicknesses[found] - made.walls, halves - made.walls, diameters - 2 * radii])


def synthetic_rows(uniform):
    for number, (name, scanner) in enumerate(SCANNERS.items()):
        seeds = range(1000 + number * SCANS, 1000 + (number + 1) * SCANS)
        errors = np.abs([wall_errors(seed, scanner, uniform) for seed in seeds])
        fit, half, lumen = np.nanmean(errors, axis=(0, 1))
        yield {
            "Scanner": f"{name}, {scanner.spacing[2]} mm slices, {scanner.noise_hu} HU of noise",
            "Branches measured": f"{np.isfinite(errors[..., 0]).mean():.0%}",
            "Mean wall error, mm": f"{fit:.3f}",
            "In the worst scan": f"{np.nanmean(errors[..., 0], axis=1).max():.3f}",
            "Half maximum": f"{half:.2f}",
            "Lumen diameter error, mm": f"{lumen:.2f}",
        }


def pi10_rows(data):
    for mask in sorted(data.glob("ct/*-airway.nii.gz")):
        name = mask.name.removesuffix("-airway.nii.gz")
        for path in [path for end in ("", ".nii.gz", ".nrrd") if (path := mask.with_name(name + end)).exists()][:1]:
            tree, ct = analysis_of(mask).tree, read_ct(path)
            start, walls, stop = time.process_time(), measure_walls(tree, ct), time.process_time()
            changed = {
                "With 0.5 mm (SD) more blur": ndimage.gaussian_filter(ct.hu, 0.5 / ct.spacing[::-1], output=np.float32),
                "With 35 HU more noise": ct.hu + 35 * np.random.default_rng(1).standard_normal(ct.hu.shape, np.float32),
            }
            again = {
                key: measure_walls(tree, replace(ct, hu=hu.round().astype(np.int16))) for key, hu in changed.items()
            }
            yield {
                "Scan": name,
                "Pi10, mm": f"{walls.pi10_mm:.2f}",
                "Airways": f"{walls.pi10_airways} of {len(tree)}",
                **{key: f"{other.pi10_mm / walls.pi10_mm - 1:+.1%}" for key, other in again.items()},
                "CPU s": f"{stop - start:.2f}",
            }


def made_stenoses(analysis, rng):
    """One at a time in each bronchus with 6 mm outside its parent: its name, and the error, or NaN if it is missed."""
    tree, names = analysis.tree, analysis.central_names()
    for branch in np.flatnonzero(names):
        inside = tree.radii[tree.offsets[tree.parents[branch] + 1] - 1] if branch else 10
        if (room := tree.lengths[branch] - inside) >= 6:
            length, slit = min(room, rng.uniform(10, 25)), rng.normal(size=3) if rng.random() < 1 / 3 else None
            fraction = (inside + length / 2 + rng.uniform(0.2, 0.8) * (room - length)) / tree.lengths[branch]
            made = narrowed(analysis.extraction, branch, fraction, rng.uniform(60, 85), length, slit)
            found = analyze_tree(extract(made.mask).tree).stenoses
            near = [s for s in found if np.linalg.norm(s.point - made.point) < max(length / 2, 5)]
            yield names[branch], near[0].area_reduction_percent - made.percent if near else np.nan


def stenosis_rows(masks):
    rng = np.random.default_rng(0)
    names, errors = map(np.array, zip(*(one for m in masks for one in made_stenoses(analysis_of(m), rng)), strict=True))
    lobar = np.isin(names, LOBAR)
    for title, own in ("Trachea, main, intermedius", errors[~lobar]), ("Lobar", errors[lobar]), ("All", errors):
        yield {
            "Bronchi": title,
            "Made": len(own),
            "Found": f"{np.isfinite(own).mean():.1%}",
            "And within 10 points": f"{(np.abs(own) <= 10).mean():.1%}",
            "Mean error, points": float(np.nanmean(np.abs(own))),
        }


def ratio_rows(masks):
    for path in masks:
        analysis = analysis_of(path)
        if (mask := analysis.extraction.mask).spacing[2] <= 0.5:
            others = [analyze(resliced(mask, mm)) for mm in (0.75, 1, 1.25, 1.5)]
            ratios = [ratios_of(one, 5e6) for one in (analysis, *others)]
            row = {"Mask": path.name}
            for form in ("named_sites", "generations"):
                values = [value for one in ratios if (value := getattr(one, form))]
                spread = f", spread {max(values) / min(values) - 1:.1%}" if len(values) > 1 else ""
                row[form] = f"{len(values)} of 5 given{spread}"
            yield row


def main(data: Path | None) -> None:
    print_table("Synthetic walls of 0.6 to 1.5 mm", synthetic_rows(uniform=False))
    print_table("The same with one thickness in each scan", synthetic_rows(uniform=True))
    if data:
        masks = [*deep_masks(data), *sorted(data.glob("ct/*-airway.nii.gz"))]
        print_table("Pi10 on real scans", pi10_rows(data))
        people = [path for path in masks if not path.name.endswith(tuple(f"-{entry}.nii.gz" for entry in "bcde"))]
        print_table("Made stenoses of 60 to 85%", stenosis_rows(people))
        listed = ({"Mask": m.name, "Listed": s.describe()} for m in masks for s in analysis_of(m).stenoses)
        print_table(f"Stenoses in {len(masks)} masks as they are", listed)
        print_table("Ratios on slices of 0.5, 0.75, 1, 1.25 and 1.5 mm", ratio_rows(masks))
