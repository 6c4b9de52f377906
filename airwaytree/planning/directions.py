"""Which opening to take at each fork, where the bronchi have no more names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.tree import Tree

HEADING_MM = 6.0  # about as far as one sees into an opening
CLEARLY_WIDER = 1.15  # small diameters are good to about a tenth
SECOND_WORD = 0.6  # a direction gets a second word if that axis has this much of the first


class Turn(NamedTuple):
    at_mm: float  # along the route
    point: Vectors  # (3,) RAS
    branch: int  # the one to enter
    text: str


def turns(tree: Tree, path: Sequence[int], first: int, diameters: Floats, axes: Floats | None) -> list[Turn]:
    """A turn for each fork that leads into `path[first:]`. `axes` turn the anatomy upright, if that is known."""
    along = np.append(0, np.cumsum(tree.lengths[path]))
    found = []
    for step in range(max(first, 1), len(path)):
        branch, parent = path[step], path[step - 1]
        others = [child for child in tree.children[parent] if child != branch]
        if not others:
            continue
        heading = _heading(tree, branch)
        apart = heading - np.mean([_heading(tree, other) for other in others], axis=0)
        which = (
            "one" if axes is None else f"{'more' if len(others) == 1 else 'most'} {in_words(tree, apart, branch, axes)}"
        )
        facts = [] if np.isnan(diameters[branch]) else [f"{diameters[branch]:.1f} mm wide"]
        if (diameters[branch] > CLEARLY_WIDER * diameters[others]).all():
            facts.append("the wider" if len(others) == 1 else "the widest")
        elif (diameters[branch] * CLEARLY_WIDER < diameters[others]).all():
            facts.append("the narrower" if len(others) == 1 else "the narrowest")
        facts.append(f"a turn of {angle_deg(_heading(tree, parent, at_end=True), heading):.0f} degrees")
        text = f"Of {len(others) + 1} openings, take the {which}: {', '.join(facts)}."
        found.append(Turn(float(along[step]), tree.starts[branch], branch, text))
    return found


def in_words(tree: Tree, direction: Vectors, branch: int, axes: Floats) -> str:
    """A direction from the end of a branch, such as "posterior and lateral"."""
    right, front, up = axes @ direction
    outward = right * np.sign(axes[0] @ (tree.ends[branch] - tree.ends[tree.carina]))
    pairs = [(outward, "medial", "lateral"), (front, "posterior", "anterior"), (up, "inferior", "superior")]
    pairs.sort(key=lambda pair: -abs(pair[0]))
    least = SECOND_WORD * abs(pairs[0][0])
    return " and ".join(more if amount > 0 else less for amount, less, more in pairs[:2] if abs(amount) >= least)


def angle_deg(one: Vectors, other: Vectors) -> float:
    return float(np.degrees(np.arccos(np.clip(unit(one) @ unit(other), -1, 1))))


def _heading(tree: Tree, branch: int, at_end: bool = False) -> Vectors:
    share = HEADING_MM / max(tree.lengths[branch], HEADING_MM)
    start, end = tree.interpolate(tree.points, np.array(branch), np.array([1 - share, 1] if at_end else [0, share]))
    return unit(end - start)
