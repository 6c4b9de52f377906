"""Fills each subsegment's territory with branches, by halving a cloud of target points again and again."""

from collections import deque
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Vectors, unit
from airwaytree.growth.sample_tubes import Tube, clearance, curved_tube

WALL_GAP_MM = 2.0  # wide enough for unrelated branches to stay apart on a CT grid
LEAST_RADIUS_MM = 0.85
LENGTHS_MM = (7.0, 22.0)
TURNS_DEG = (24.0, 55.0)
ATTEMPTS = 8


class Bud(NamedTuple):
    tube: int
    targets: Vectors
    tips: int  # how many tips should grow from it


def fill_territories(tubes: list[Tube], buds: list[Bud], random: np.random.Generator) -> list[Tube]:
    """The tubes, followed by those grown from the buds. A bud with no room stays a tip."""
    tubes, waiting = list(tubes), deque(buds)
    while waiting:
        bud = waiting.popleft()
        if bud.tips < 2 or len(bud.targets) < 4:
            continue
        others = [tube for index, tube in enumerate(tubes) if index != bud.tube]
        points, radii = np.concatenate([t.points for t in others]), np.concatenate([t.radii for t in others])
        for attempt in range(ATTEMPTS):
            fork = _fork(tubes[bud.tube], bud, attempt / ATTEMPTS, random)
            if all(clearance(tube, points, radii) > WALL_GAP_MM for tube, _, _ in fork):
                for tube, targets, tips in fork:
                    waiting.append(Bud(len(tubes), targets, tips))
                    tubes.append(tube)
                break
    return tubes


def _fork(parent: Tube, bud: Bud, disorder: float, random: np.random.Generator) -> list[tuple[Tube, Vectors, int]]:
    """Two children that leave on opposite sides, each towards its share of the targets."""
    start, centre = parent.points[-1], bud.targets.mean(axis=0)
    forward = unit(parent.heading + 0.6 * unit(centre - start) + 0.5 * disorder * random.normal(size=3))
    across = bud.targets - centre - np.outer((bud.targets - centre) @ forward, forward)
    widest = np.linalg.eigh(across.T @ across)[1][:, -1]
    widest *= np.sign(widest.sum())  # an eigenvector's sign differs between builds of LAPACK
    side = unit(np.cross(np.cross(forward, widest + disorder * random.normal(size=3)), forward))

    first_tips = int(np.clip(round(bud.tips * random.uniform(0.3, 0.7)), 1, bud.tips - 1))
    shares = np.split(bud.targets[np.argsort(across @ side)], [max(1, len(across) * first_tips // bud.tips)])
    fork = []
    for sign, targets, tips in zip((-1, 1), shares, (first_tips, bud.tips - first_tips), strict=True):
        reach = targets.mean(axis=0) - start
        turn = np.clip(np.arccos(unit(reach) @ forward), *np.radians(TURNS_DEG))
        length = np.clip(np.linalg.norm(reach) * (0.8 if tips == 1 else 0.45) * random.uniform(0.85, 1.15), *LENGTHS_MM)
        end = start + length * (np.cos(turn) * forward + sign * np.sin(turn) * side)
        radius = max(LEAST_RADIUS_MM, parent.radii[-1] * (tips / bud.tips) ** 0.2)
        fork.append((curved_tube(bud.tube, start, end, radius, random), targets, tips))
    return fork
