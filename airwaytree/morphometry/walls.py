"""Each branch's wall and lumen as a CT shows them, and Pi10.

`measure_sections` does the work on the CT. Its result is small, so `walls_of` can follow a user's deletions without it.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors, listed, unit
from airwaytree.centerline.lumen import perpendiculars
from airwaytree.images import CT
from airwaytree.morphometry.ring_fit import fit_imaging, fit_rings
from airwaytree.morphometry.rings import ANGLES, OUTLINE_TERMS, SECTORS, SLAB_MM, harmonics, sample_rings
from airwaytree.tree import Note, Tree

THICKEST_SLICE_MM = 1.5
MOST_BLUR_MM = 3.0  # at half height. Thick slices that were resampled to thin ones show only in their blur
LEAST_DIAMETER_MM = 1.5  # and no less than the blur, or the lumen never reaches the density of air
THINNEST_WALL_MM = 0.15  # a fit that finds less has found no wall
MOST_MISFIT = 3.0  # times the scan's median. A lumen that fits worse holds mucus, or opens into another
MOST_SECTIONS = 5  # in one branch
BATCH = 300  # sections at once, which bounds memory. The blur is estimated from as many
PI10_PERIMETERS_MM = (6.0, 20.0)  # lumens of 1.9 to 6.4 mm: from the limit of CT to where the wall leaves the lung
LEAST_PI10_AIRWAYS = 8
CONTOUR_POINTS = 4 * SECTORS

NO_CT = "no CT"
# Why a branch has no wall, by how far its best section got.
REASONS = ("too short, or not in the mask", "no clear lumen in the CT", "too narrow", "no lung behind the wall", None)
WALL_COLUMNS = ("lumen_area_mm2", "wall_thickness_mm", "wall_area_mm2", "wall_area_percent")


@dataclass(frozen=True, eq=False)
class WallSections:
    """The rings that were fitted to S cross-sections of a tree. Plain arrays and numbers, so that it can be stored."""

    branches: Indices  # (S,)
    centres: Vectors
    normals: Vectors
    outlines: Floats  # (S, OUTLINE_TERMS) the lumen's radius, as weights of `harmonics`
    thicknesses: Floats  # (S, SECTORS) mm, NaN where the wall runs into a vessel or other tissue
    stages: Indices  # (S,) into REASONS
    blur_mm: float | None = None  # the widest the point-spread function is at half height
    wall_hu: float | None = None
    refusal: str | None = None  # why there are no sections at all

    @classmethod
    def refused(cls, reason: str) -> "WallSections":
        none, points = np.empty(0, dtype=np.intp), np.empty((0, 3))
        return cls(none, points, points, np.empty((0, OUTLINE_TERMS)), np.empty((0, SECTORS)), none, refusal=reason)


class WallSection(NamedTuple):
    """One cross-section to draw, in RAS mm."""

    centre: Vectors
    normal: Vectors
    lumen: Vectors  # (N, 3) a polygon whose last point repeats its first
    outer: Vectors
    measured: Flags  # (N,) False where the wall runs into a vessel, and `outer` is drawn at its mean thickness


@dataclass(frozen=True, eq=False)
class Walls:
    """One value a branch, NaN where the scan cannot support one. Each is the median over the branch's sections."""

    lumen_areas: Floats  # mm2
    perimeters: Floats  # mm, of the lumen
    thicknesses: Floats  # mm
    reasons: list[str | None]  # why there is no thickness
    support: Floats  # the number of sectors behind the thickness
    typical: Indices  # the section nearest to these values, or -1
    sections: WallSections

    @property
    def wall_areas(self) -> Floats:
        """mm2, of a wall that is this thick all around."""
        return self.thicknesses * (self.perimeters + np.pi * self.thicknesses)

    @property
    def wall_area_percents(self) -> Floats:
        """Of the wall and the lumen together."""
        return 100 * self.wall_areas / (self.wall_areas + self.lumen_areas)

    @property
    def in_pi10(self) -> Flags:
        low, high = PI10_PERIMETERS_MM
        return np.isfinite(self.thicknesses) & (low <= self.perimeters) & (self.perimeters <= high)

    @property
    def pi10_airways(self) -> int:
        return int(self.in_pi10.sum())

    @property
    def pi10_line(self) -> Floats | None:
        """The slope and intercept of the root of the wall area against the perimeter, if it reaches to near 10 mm."""
        perimeters, roots = self.perimeters[self.in_pi10], np.sqrt(self.wall_areas[self.in_pi10])
        if len(perimeters) < LEAST_PI10_AIRWAYS or perimeters.min() > 12 or perimeters.max() < 10:
            return None
        return np.polyfit(perimeters, roots, 1, w=np.sqrt(self.support[self.in_pi10]))

    @property
    def pi10_mm(self) -> float | None:
        """The square root of the wall area of an airway whose lumen has a perimeter of 10 mm."""
        line = self.pi10_line
        return None if line is None else float(np.polyval(line, 10))

    @property
    def pi10_reason(self) -> str | None:
        """Why there is no Pi10."""
        too_few = f"it needs the walls of {LEAST_PI10_AIRWAYS} airways, some of them about 3 mm wide"
        return self.sections.refusal or (too_few if self.pi10_mm is None else None)

    @property
    def notes(self) -> list[Note]:
        if self.pi10_reason in (NO_CT, None):
            return []
        if self.sections.refusal:
            return [Note("walls-not-measured", f"Walls and lumens were not measured on the CT: {self.pi10_reason}.")]
        return [Note("pi10-not-measured", f"There is no Pi10: {self.pi10_reason}.")]

    def measures(self) -> dict[str, Floats]:
        values = self.lumen_areas, self.thicknesses, self.wall_areas, self.wall_area_percents
        return dict(zip(WALL_COLUMNS, values, strict=True))

    def columns(self) -> dict[str, list[Any]]:
        """For branches.csv and tree.json."""
        return {key: listed(values) for key, values in self.measures().items()} | {"wall_not_measured": self.reasons}

    def section(self, branch: int) -> WallSection | None:
        """The contours of a branch's most typical cross-section. Without a wall, `outer` is the same as `lumen`."""
        if (index := self.typical[branch]) < 0:
            return None
        sections, angles = self.sections, np.linspace(0, 2 * np.pi, CONTOUR_POINTS + 1)
        own, mean = sections.thicknesses[index], np.nan_to_num(self.thicknesses[branch])
        known = np.isfinite(own) & (mean > 0)
        walls = np.interp(angles, ANGLES, np.where(known, own, mean), period=2 * np.pi)
        centre, normal = sections.centres[index], sections.normals[index]
        ways, radii = perpendiculars(normal[None], angles)[0], sections.outlines[index] @ harmonics(angles)
        lumen, outer = (centre + ways * reach[:, None] for reach in (radii, radii + walls))
        return WallSection(centre, normal, lumen, outer, np.interp(angles, ANGLES, known, period=2 * np.pi) >= 0.5)


def measure_walls(tree: Tree, ct: CT) -> Walls:
    """Every branch's wall and lumen. The tree, in the CT's frame, only says where to look."""
    return walls_of(measure_sections(tree, ct), np.arange(len(tree)))


def measure_sections(tree: Tree, ct: CT) -> WallSections:
    """Fit up to five cross-sections of each branch, and the scan's blur with them."""
    if (slice_mm := max(ct.spacing.max(), ct.slice_thickness_mm or 0)) > THICKEST_SLICE_MM + 0.01:
        return WallSections.refused(f"slices of {slice_mm:.3g} mm, over {THICKEST_SLICE_MM}")
    branches, *places = _places(tree)
    if not len(branches):
        return WallSections.refused("no branch with a radius is long enough")
    by_radius = np.argsort(-places[-1], kind="stable")
    sample = np.union1d(by_radius[:8], by_radius[:: -(-len(branches) // BATCH)])
    imaging = fit_imaging(sample_rings(ct, *(values[sample] for values in places)), ct.spacing)
    if (blur := float(imaging.blur_mm.max())) > MOST_BLUR_MM:
        return WallSections.refused(f"a blur of {blur:.1f} mm, as of thick slices")

    parts = []
    for start in range(0, len(branches), BATCH):
        rings = sample_rings(ct, *(values[start : start + BATCH] for values in places))
        fit_rings(rings, imaging)
        thicknesses = np.where(rings.clear & rings.in_lung[:, None], rings.thicknesses, np.nan)
        parts.append((rings.centres, rings.shapes[:, :OUTLINE_TERMS], thicknesses, rings.misfits))
    centres, outlines, thicknesses, misfits = (np.concatenate(part, dtype=float) for part in zip(*parts, strict=True))
    radii = outlines @ harmonics(ANGLES)
    passed = [
        (misfits <= MOST_MISFIT * np.median(misfits) + 20) & (radii.min(axis=1) > 0.3 * radii.mean(axis=1)),
        2 * radii.mean(axis=1) >= max(LEAST_DIAMETER_MM, blur),
        _mean_thicknesses(thicknesses) >= THINNEST_WALL_MM,
    ]
    stages = 1 + np.logical_and.accumulate(passed).sum(axis=0)
    return WallSections(branches, centres, places[1], outlines, thicknesses, stages, blur, imaging.wall_hu)


def walls_of(sections: WallSections, index: Indices) -> Walls:
    """The walls of a tree in which each measured branch now has this `index`, or -1 if it was deleted."""
    owners, count = index[sections.branches], index.max() + 1
    angles = np.linspace(0, 2 * np.pi, CONTOUR_POINTS, endpoint=False)
    radii, means = sections.outlines @ harmonics(angles), _mean_thicknesses(sections.thicknesses)
    contours = radii * np.exp(1j * angles)
    areas, perimeters = np.pi * (radii**2).mean(axis=1), np.abs(contours - np.roll(contours, 1, axis=1)).sum(axis=1)

    values, stages, typical = np.full((4, count), np.nan), np.zeros(count, dtype=np.intp), np.full(count, -1)
    np.maximum.at(stages, owners[owners >= 0], sections.stages[owners >= 0])
    with_wall, with_lumen = len(REASONS) - 1, len(REASONS) - 2
    best = np.flatnonzero((owners >= 0) & (sections.stages >= np.maximum(stages[owners], with_lumen)))
    for branch, group in groupby(sorted(best, key=owners.__getitem__), key=owners.__getitem__):
        own = list(group)
        values[:2, branch] = np.median(areas[own]), np.median(perimeters[own])
        if stages[branch] == with_wall:
            values[2:, branch] = np.median(means[own]), np.isfinite(sections.thicknesses[own]).sum()
        judged = means[own] if stages[branch] == with_wall else areas[own]
        typical[branch] = own[np.argsort(judged)[len(own) // 2]]
    reasons = [sections.refusal or REASONS[stage] for stage in stages]
    return Walls(values[0], values[1], values[2], reasons, values[3], typical, sections)


def _mean_thicknesses(thicknesses: Floats) -> Floats:
    return np.nansum(thicknesses, axis=1) / np.isfinite(thicknesses).sum(axis=1).clip(min=1)


def _places(tree: Tree) -> tuple[Indices, Vectors, Vectors, Floats]:
    """The branch, centre, direction and radius of each section, spread over the stretch between a branch's forks."""
    parent_radii = np.append(tree.radii[0], tree.radii[tree.offsets[1:] - 1][tree.parents[1:]])
    first = np.fmin(parent_radii + SLAB_MM, 0.6 * tree.lengths)
    room = np.fmax(tree.lengths - tree.mean_radii - SLAB_MM / 2 - first, 0)
    usable = (tree.lengths > np.maximum(SLAB_MM, parent_radii)) & ~tree.leaked
    counts = (room // SLAB_MM + 1).clip(max=MOST_SECTIONS).astype(np.intp) * usable
    branches = np.repeat(np.arange(len(tree)), counts)
    shares = (np.arange(len(branches)) - (np.cumsum(counts) - counts)[branches] + 0.5) / counts[branches]
    along = first[branches] + room[branches] * shares

    def at(values: Floats, shift: float = 0) -> Floats:
        return tree.interpolate(values, branches, ((along + shift) / tree.lengths[branches]).clip(0, 1))

    radii, bridged = at(np.column_stack([tree.radii, tree.bridged])).T
    normals = unit(at(tree.points, SLAB_MM) - at(tree.points, -SLAB_MM))
    kept = (radii > 0) & (bridged == 0) & normals.any(axis=1)
    return branches[kept], at(tree.points)[kept], normals[kept], radii[kept]
