"""The room that a tree grows in, and what a branch's tip perceives of it."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Flags, Floats, Indices, Vectors, unit
from airwaytree.errors import InputError

if TYPE_CHECKING:
    from airwaytree.images import Mask

CELL_MM = 3.0
LUNG_LITRES = (0.05, 15.0)
MAX_EXTENT_MM = 800
CROWDING_RADIUS_MM = 15.0  # room this close to the end of a branch is occupied
CONE_LOCATIONS = 64
PIVOT_GENERATION = 10  # age favours branching before this generation, and ending after it
_MARGIN_CELLS = int(CROWDING_RADIUS_MM / CELL_MM) * 2 + 2


@dataclass(frozen=True, eq=False)
class GrowthSpace:
    """One lung or two, on a coarse grid along the RAS axes with an empty margin."""

    inside: Flags  # (X, Y, Z)
    origin: Vectors  # the centre of the first cell

    @classmethod
    def of(cls, lung: "Mask | GrowthSpace | None") -> "GrowthSpace":
        """The space of a lung mask, or with None the built-in pair of lungs."""
        if lung is None:
            return built_in_lungs()
        if isinstance(lung, GrowthSpace):
            return lung
        ends = np.unravel_index(np.append(lung.starts, lung.stops - 1), lung.size[::-1])[::-1]
        outline = np.column_stack(ends) @ lung.ijk_to_ras[:3, :3].T + lung.ijk_to_ras[:3, 3]
        litres, extent = lung.volume_mm3 / 1e6, np.ptp(outline, axis=0).max()
        if not LUNG_LITRES[0] <= litres <= LUNG_LITRES[1] or extent > MAX_EXTENT_MM:
            raise InputError(
                f"{lung.source} is not a plausible lung mask: it holds {litres:.3g} litres and spans {extent:.0f} mm. "
                f"Give a mask of {LUNG_LITRES[0]:g} to {LUNG_LITRES[1]:g} litres within {MAX_EXTENT_MM} mm."
            )
        centres = _cell_centres(outline.min(axis=0), outline.max(axis=0))
        return cls(lung.contains(centres), centres[0, 0, 0])

    def cells(self, points: Vectors) -> Indices:
        """The flat index of each point's cell. Points far outside land in the margin."""
        edge = _MARGIN_CELLS // 2
        index = np.rint((points - self.origin) / CELL_MM).astype(np.intp)
        return np.minimum(np.maximum(index, edge), np.subtract(self.inside.shape, edge + 1)) @ self._strides

    @cached_property
    def ball(self) -> Indices:
        """The steps from a cell to those within the crowding radius."""
        reach = int(CROWDING_RADIUS_MM / CELL_MM)
        steps = np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
        return steps[np.linalg.norm(steps, axis=1) * CELL_MM <= CROWDING_RADIUS_MM] @ self._strides

    @cached_property
    def _strides(self) -> Indices:
        return np.array([self.inside[0].size, self.inside.shape[2], 1])

    @cached_property
    def trunk(self) -> Vectors:
        """(3, 3) places for the carina and for the ends of the main bronchi. A missing lung's bronchus is a stub."""
        lungs = self._lungs()
        centres, spreads = np.array([(lung.mean(axis=0), lung.std(axis=0)) for lung in lungs]).swapaxes(0, 1)
        leans_right = np.cov(lungs[0].T)[0, 2] > 0  # a lone lung leans towards the midline
        medial = np.array([1.0, -1.0] if len(lungs) == 2 else [1.0 if leans_right else -1.0])
        hila = centres + spreads * np.column_stack([0.9 * medial, 0 * medial, np.full(len(lungs), 0.4)])
        carina = hila.mean(axis=0) + spreads.mean(axis=0) * [1.5 * medial.mean(), 0, 0.4]
        stubs = [carina + (hila[0] - carina) * [-0.5, 0.5, 0.5]] if len(lungs) == 1 else []
        return np.vstack([carina, hila, *stubs])

    def _lungs(self) -> list[Vectors]:
        """The centres of the cells of each lung, left first. Two lungs show as a dip in the sagittal areas."""
        points = np.argwhere(self.inside) * CELL_MM + self.origin
        areas = self.inside.sum(axis=(1, 2))
        lesser_peak = np.minimum(np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
        dips = lesser_peak - areas
        if dips.max() < areas.max() / 5:
            return [points]
        on_right = points[:, 0] > self.origin[0] + CELL_MM * np.flatnonzero(dips == dips.max()).mean()
        return [points[~on_right], points[on_right]]


class Perception:
    """What the tips of one growing tree see, a generation at a time."""

    def __init__(self, space: GrowthSpace) -> None:
        self.space = space
        self.occupied = np.zeros(space.inside.size, dtype=bool)

    def advance(self, tips: Vectors, chords: Vectors, generation: int) -> Floats:
        """Add a generation's branches, and return (N, 4) the features d1 to d4 at their tips.

        Each tip looks along its chord, into a 90 degree cone of twice the chord's length. `generation` counts from
        0 at the main bronchi.
        """
        self.occupied[self.space.cells(tips)[:, None] + self.space.ball] = True
        locations, bearings = _cone()
        cells = self.space.cells(tips[:, None] + locations @ _frames(chords))
        inside = self.space.inside.take(cells)
        occupied = inside & self.occupied.take(cells)
        towards_room = unit((inside & ~occupied).astype(float) @ bearings)
        age = np.full(len(tips), 1 - generation / PIVOT_GENERATION)
        return np.column_stack([1 - inside.mean(axis=1), occupied.mean(axis=1), towards_room[:, 2], age])


@cache
def built_in_lungs(right_only: bool = False, scale: float = 1.0) -> GrowthSpace:
    """A synthetic adult chest: two domes, less the mediastinum, the heart and the diaphragm."""
    centres = _cell_centres(scale * np.array([-135, -95, -140]), scale * np.array([135, 95, 125]))
    points = centres / scale

    def ellipsoid(centre: tuple[int, int, int], half_axes: tuple[int, int, int]) -> Flags:
        return (((points - centre) / half_axes) ** 2).sum(axis=-1) <= 1

    sideways = points[..., 0]
    chest = (ellipsoid((45, 0, -70), (90, 95, 195)) | ellipsoid((-45, 0, -70), (90, 95, 195))) & (np.abs(sideways) > 16)
    heart, diaphragm = ellipsoid((-18, 40, -65), (58, 55, 60)), ellipsoid((0, 15, -175), (175, 135, 80))
    inside = chest & ~heart & ~diaphragm & (points[..., 2] > -140)
    return GrowthSpace(inside & (sideways > 0) if right_only else inside, centres[0, 0, 0])


def _cell_centres(low: Vectors, high: Vectors) -> Vectors:
    shape = np.ceil((high - low) / CELL_MM).astype(int) + 1 + 2 * _MARGIN_CELLS
    return low + (np.moveaxis(np.indices(shape), 0, -1) - _MARGIN_CELLS) * CELL_MM


@cache
def _cone() -> tuple[Vectors, Vectors]:
    """Locations spread evenly through a cone of height 2 along z, and the unit vectors towards them."""
    count = np.arange(CONE_LOCATIONS) + 0.5
    height = 2 * np.cbrt(count / CONE_LOCATIONS)
    spread, turn = np.sqrt(count * 0.7548776662 % 1), 2 * np.pi * count * 0.5698402910  # a low-discrepancy sequence
    locations = height[:, None] * np.column_stack([spread * np.cos(turn), spread * np.sin(turn), np.ones(len(count))])
    return locations, unit(locations)


def _frames(chords: Vectors) -> Floats:
    """(N, 3, 3) three perpendicular rows as long as each chord, the last being the chord."""
    across = unit(np.cross(chords, np.eye(3)[np.abs(chords).argmin(axis=1)]))
    return np.stack([across * np.linalg.norm(chords, axis=1, keepdims=True), np.cross(chords, across), chords], axis=1)
