"""The way from the top of the trachea to the airway nearest to a target, such as a nodule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.errors import InputError
from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import describe
from airwaytree.tree import Note, Tree

if TYPE_CHECKING:
    from airwaytree.study import Analysis

TURN_WINDOW_MM = 5.0  # a turn is the angle between this much of the route before a point and as much after it
FAR_MM = 50.0
TURNING_BACK_DEG = 120.0


@dataclass(frozen=True, eq=False)
class Route:
    target: Vectors  # (3,)
    points: Vectors  # (N, 3) along the centerline, ending at its nearest point to the target
    branches: list[int]  # the branches passed, as indices of the analysis's tree
    names: list[str]  # the named bronchi among them, in order
    length_mm: float
    narrowest_mm: float | None  # the least diameter that could be measured
    narrowest_point: Vectors | None
    sharpest_turn_deg: float | None  # None on a route too short to turn
    sharpest_turn_point: Vectors | None
    gap_mm: float  # from the route's last point to the target, in a straight line
    notes: tuple[Note, ...]

    def summary(self) -> list[str]:
        """Lines for people."""
        narrowest = "not measurable" if self.narrowest_mm is None else f"{self.narrowest_mm:.1f} mm"
        turn = "none" if self.sharpest_turn_deg is None else f"{self.sharpest_turn_deg:.0f} degrees"
        return [
            *(f"{step}. {describe(name)}" for step, name in enumerate(self.names, start=1)),
            f"Distance along the airways: {self.length_mm:.1f} mm",
            f"Narrowest diameter: {narrowest}",
            f"Sharpest turn: {turn}",
            f"Gap left to the target: {self.gap_mm:.1f} mm",
            *(f"Check: {note.message}" for note in self.notes),
        ]


def find_route(analysis: "Analysis", point: Sequence[float] | Vectors) -> Route:
    """The route to an RAS point. It never ends in a leak."""
    target = np.asarray(point, dtype=float)
    if target.shape != (3,) or not (np.abs(target) < 1e6).all():
        raise InputError(f"The target {target.tolist()} is not a point. Give three numbers: R, A and S in mm.")
    tree = analysis.tree
    last, along = _nearest_step(tree, target)
    branches = tree.path_to(tree.point_branches[last])
    passed = np.concatenate([np.arange(tree.offsets[b], min(tree.offsets[b + 1], last + 1)) for b in branches])
    points = np.vstack([tree.points[passed], tree.points[last] + along * (tree.points[last + 1] - tree.points[last])])
    profile = analysis.branches.profile
    last_diameter = profile[last + 1] if along == 1 else profile[last] + along * (profile[last + 1] - profile[last])
    diameters = np.append(profile[passed], last_diameter)
    least = int(np.nanargmin(diameters)) if np.isfinite(diameters).any() else None

    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    distinct = np.append(True, steps > 1e-9)  # a branch repeats its parent's last point
    turn, turn_point = _sharpest_turn(points[distinct], np.append(0, np.cumsum(steps))[distinct])
    gap = float(np.linalg.norm(target - points[-1]))
    return Route(
        target=target,
        points=points[distinct],
        branches=branches,
        names=[name for name, _ in groupby(filter(None, (analysis.naming.names[b] for b in branches)))],
        length_mm=float(steps.sum()),
        narrowest_mm=None if least is None else float(diameters[least]),
        narrowest_point=None if least is None else points[least],
        sharpest_turn_deg=turn,
        sharpest_turn_point=turn_point,
        gap_mm=gap,
        notes=_cautions(analysis, passed, gap, turn or 0),
    )


def _nearest_step(tree: Tree, target: Vectors) -> tuple[int, float]:
    """The point that starts the centerline's nearest step to the target, and how far along that step it is nearest."""
    distances, along = tree.distances_to(target)
    distances[tree.leaked[tree.point_branches[:-1]]] = np.inf
    if not np.isfinite(distances).any():
        raise InputError("There is no route, because the whole tree lies in a leak. Correct the segmentation.")
    nearest = int(distances.argmin())
    return nearest, float(along[nearest])


def _sharpest_turn(points: Vectors, arc: Floats) -> tuple[float | None, Vectors | None]:
    def at(distances: Floats) -> Vectors:
        return np.column_stack([np.interp(distances, arc, axis) for axis in points.T])

    if len(points) < 3:
        return None, None
    inner, inner_arc = points[1:-1], arc[1:-1]
    before, after = unit(inner - at(inner_arc - TURN_WINDOW_MM)), unit(at(inner_arc + TURN_WINDOW_MM) - inner)
    turns = np.degrees(np.arccos(np.einsum("ij,ij->i", before, after).clip(-1, 1)))
    return float(turns.max()), inner[turns.argmax()]


def _cautions(analysis: "Analysis", passed: Indices, gap: float, turn: float) -> tuple[Note, ...]:
    naming = analysis.naming
    notes = []
    if gap > FAR_MM:
        message = f"No airway comes within {FAR_MM:g} mm. Check the target; typed numbers must be RAS, not LPS."
        notes.append(Note("far-target", message))
    if turn > TURNING_BACK_DEG:
        notes.append(
            Note("turns-back", "The route turns back on itself. Check that the mask's connection there is real.")
        )
    if analysis.tree.bridged[passed].any():
        notes.append(Note("bridged", "The route crosses a gap in the mask, where the airway may be blocked."))
    if np.isnan(analysis.branches.diameters[analysis.tree.point_branches[passed]]).any():
        notes.append(Note("unmeasured", "Part of the route could not be measured, and may be narrower."))
    if naming.withheld:
        notes.append(Note("names-withheld", naming.withheld))
    doubts: dict[str, float] = {}
    for branch in dict.fromkeys(analysis.tree.point_branches[passed].tolist()):
        if (code := naming.segments[branch] or naming.names[branch]) and naming.confidence[branch] < SURE:
            doubts[code] = min(naming.confidence[branch], doubts.get(code, 1))
    if doubts:
        listed = ", ".join(f"{code} ({chance:.0%})" for code, chance in doubts.items())
        notes.append(Note("unsure", f"Named with a confidence below {SURE:.0%}: {listed}."))
    return tuple(notes)
