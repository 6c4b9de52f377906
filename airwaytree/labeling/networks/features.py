"""What the networks are told of each branch: where it lies, and above all where its subtree goes."""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Vectors, unit
from airwaytree.labeling.sketch import Sketch

POSE_INPUTS, TERRITORY_INPUTS = 22, 77

_LUNG_CENTRE = np.array([42.0, 0, 0])  # mm, in atlas space
_ROOT_MM = 30  # how much trachea a scan holds says nothing about anatomy
# Shares of a lung, from about a segment to all of it. A branch is placed within its nearest ancestor of each size.
_CONTEXTS = (0.04, 0.09, 0.18, 0.35, 0.95)


class Subtrees(NamedTuple):
    sizes: Floats  # (B,) mm
    centres: Vectors  # (B, 3)
    spreads: Vectors  # (B, 3) standard deviations
    on_right: Floats  # (B,) share of the subtree

    @classmethod
    def of(cls, sketch: Sketch) -> "Subtrees":
        weights = np.append(1e-2, sketch.lengths[1:] + 1e-2)[:, None]
        on_right = (sketch.starts + sketch.ends)[:, :1] > 0
        sums = sketch.above.T @ (weights * np.hstack([np.ones_like(weights), sketch.ends, sketch.ends**2, on_right]))
        means = sums / sums[:, :1]
        return cls(sums[:, 0], means[:, 1:4], np.sqrt((means[:, 4:7] - means[:, 1:4] ** 2).clip(min=0)), means[:, 7])


def pose_features(sketch: Sketch, axes: Floats) -> Floats:
    """(views, B, inputs) of the sketch under each of `axes` (views, 3, 3), whatever its place and size."""
    subtrees = Subtrees.of(sketch)
    centre = sketch.ends.mean(axis=0)
    size = np.sqrt(np.mean((sketch.ends - centre) ** 2)) + 1e-6
    chords = sketch.ends - sketch.starts
    starts = np.vstack([sketch.ends[0] - unit(chords[0]) * size, sketch.starts[1:]])
    places = [(points - centre) / size for points in (starts, sketch.ends, subtrees.centres)]
    vectors = np.stack([*places, 1.5 * unit(chords), 1.5 * unit(subtrees.centres - starts)], axis=1)
    scalars = np.column_stack(
        [
            np.log(np.linalg.norm(sketch.ends - starts, axis=1) / size + 0.05) + 1,
            np.log(subtrees.sizes / subtrees.sizes[0]) / 2 + 1.5,
            np.full(len(sketch), np.log(len(sketch)) - 3.5),
            *_topology(sketch),
        ]
    )
    turned = np.einsum("vij,bfj->vbfi", axes, vectors).reshape(len(axes), len(sketch), -1)
    return np.concatenate([turned, np.broadcast_to(scalars, (len(axes), *scalars.shape))], axis=-1)


def territory_features(sketch: Sketch) -> Floats:
    """(B, inputs) of a sketch in atlas space. The left lung is mirrored, so that both lungs teach the same weights."""
    sizes, centres, spreads, on_right = Subtrees.of(sketch)
    spreads = np.hypot(spreads, 3)
    rows, ancestry = np.arange(len(sketch)), sketch.ancestry
    one_sided = np.append(np.abs(on_right - 0.5) > 0.4, False)[ancestry]
    lungs = ancestry[rows, (one_sided * np.arange(ancestry.shape[1])).argmax(axis=1)]  # the highest such ancestor
    sides = np.where(on_right[lungs] > 0.5, 1.0, -1.0)
    mirror = np.column_stack([sides, np.ones((len(sketch), 2))])

    def place(points: Vectors) -> Vectors:
        return (points * mirror - _LUNG_CENTRE) / 25

    def heading(vectors: Vectors) -> Vectors:
        return 1.5 * unit(vectors) * mirror

    chords = sketch.ends - sketch.starts
    chords[0] = unit(chords[0]) * min(sketch.lengths[0], _ROOT_MM)
    starts, lengths = sketch.ends - chords, np.linalg.norm(chords, axis=1)
    columns = [
        *map(place, (starts, sketch.ends, centres)),
        *map(heading, (chords, centres - starts)),
        (centres - starts) * mirror / 20,
        np.log(spreads / 7),
        sides,
        np.log(lengths + 1) - 2.3,
        (np.log(sizes / sizes[lungs] + 1e-3) + 4) / 1.5,
        np.log(sizes / sizes[sketch.parents.clip(min=0)] + 1e-3) + 0.8,
        np.log(sizes[lungs] / 1200 + 1e-2),
        sketch.above @ np.append(0, lengths[1:]) / 40 - 2.5,
        np.log(sketch.above.T @ (sketch.child_counts == 0)) / 1.5 - 0.5,
        *_topology(sketch),
    ]
    shares = np.append(sizes, 0)[ancestry] / sizes[lungs, None]
    for share in _CONTEXTS:
        context = ancestry[rows, (shares >= share).argmax(axis=1)]
        columns += [
            (centres - centres[context]) / spreads[context] * mirror,
            heading(centres - sketch.ends[context]),
            place(sketch.ends[context]),
        ]
    return np.column_stack(columns)


def _topology(sketch: Sketch) -> list[np.ndarray]:
    depths = sketch.depths
    return [depths / 3 - 2.5, depths == 1, sketch.child_counts == 0, sketch.child_counts > 2]
