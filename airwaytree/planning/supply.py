"""How likely each segment's bronchus is to supply a point of a lung.

The nearest bronchus is right in a deep tree, but a mask often stops at the segmental bronchi, and may lack some. So a
conditional logit model weighs how near a segment's bronchi are, where they point, and where in a lung that segment
usually lies. A segment without a bronchus takes part too, so that its neighbours do not inherit its place.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.labeling.nomenclature import BRONCHI, SEGMENTS, lineage, lobe_of
from airwaytree.tree import Tree
from airwaytree.tree.profiles import resampled

WEIGHTS_FILE = Path(__file__).parents[1] / "data" / "supply.json"
SIDES = ("RMB", "LMB")
# LB1+2 and LB7+8 stay whole, as in the labelled trees, so that every case has the same 18.
TERRITORIES = tuple(code for code in SEGMENTS if BRONCHI[code].parent not in SEGMENTS)
OF_SIDE = {side: tuple(code for code in TERRITORIES if side in lineage(code)) for side in SIDES}
OWN, IN_LOBE, ABOVE_LOBE = range(3)  # the nearest bronchus to a segment's own that the tree has
MOST_POINTS = 150  # of one segment's bronchi; in a deep tree they are then about 8 mm apart


class Weights(NamedTuple):
    bronchi: Floats  # (3, F) on `Evidence.bronchi`, for OWN, IN_LOBE and ABOVE_LOBE
    places: Floats  # (18, K) on `Evidence.places`, for each of TERRITORIES


class Evidence(NamedTuple):
    """For N points and the S segments of one lung."""

    kinds: Indices  # (S,) OWN, IN_LOBE or ABOVE_LOBE
    bronchi: Floats  # (S, F, N) how a point lies to that bronchus
    places: Floats  # (K, N) a quadratic basis of its place in the lung


@cache
def bundled_weights() -> Weights:
    stored = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
    return Weights(np.array(stored["bronchi"], np.float32), np.array(stored["places"], np.float32))


def bronchus_points(tree: Tree, codes: Sequence[str | None]) -> dict[str, Vectors]:
    """Points about 3 mm apart along the branches of each code, the most proximal first."""
    even = resampled(tree, 3.0)
    owners = np.array(codes, dtype=object)[even.point_branches]
    return {code: even.points[owners == code] for code in dict.fromkeys(filter(None, codes))}


def evidence(points: Vectors, lung: Vectors, bronchi: dict[str, Vectors], side: str) -> Evidence:
    """`lung` is points that fill the lung evenly. All are measured from the carina, with the body upright."""
    centre, spread = lung.mean(axis=0), lung.std(axis=0).clip(min=1)
    size = spread.prod() ** (1 / 3)  # the unit of length, so that a child's lung is divided like an adult's
    scaled = np.ascontiguousarray(points.T / size, dtype=np.float32)
    kinds, features = [], []
    for segment in OF_SIDE[side]:
        code = next((above for above in reversed(lineage(segment)) if above in bronchi), None)
        kinds.append(OWN if code == segment else IN_LOBE if code and lobe_of(code) else ABOVE_LOBE)
        features.append(_beside(scaled, (bronchi[code] if code else np.zeros((1, 3))) / size))
    u = ((points - centre) / spread).T.astype(np.float32)
    places = np.vstack([np.ones_like(u[:1]), scaled, u, u * u, u * np.roll(u, 1, axis=0)])
    return Evidence(np.array(kinds), np.array(features), places)


def _beside(points: Floats, bronchus: Vectors) -> Floats:
    """(F, N) for points (3, N)."""
    thinned = bronchus[:: -(-len(bronchus) // MOST_POINTS)].astype(np.float32)
    squares = np.full(points.shape[1], np.inf, np.float32)
    for some in np.array_split(thinned, -(-len(thinned) // 16)):
        np.minimum(squares, (-2 * some @ points + (some**2).sum(axis=1)[:, None]).min(axis=0), out=squares)
    nearest = np.sqrt((squares + (points**2).sum(axis=0)).clip(min=0))
    from_start = points - thinned[0][:, None]
    reach = np.linalg.norm(from_start, axis=0)
    ahead = unit(thinned.mean(axis=0) - thinned[0]) @ from_start / (reach + 0.1)
    length = np.log(np.float32(len(bronchus)))  # a bronchus that was followed further is nearer to everything
    one = np.ones_like(nearest)
    return np.array([one, one * length, nearest, np.log(nearest + 0.1), reach, ahead], dtype=np.float32)


def scores(found: Evidence, side: str, weights: Weights, usual_places: bool = True) -> Floats:
    """(S, N) log probabilities, but for a constant a point. After a lobectomy, segments leave their usual places."""
    by_bronchi = np.einsum("sf,sfn->sn", weights.bronchi[found.kinds], found.bronchi)
    rows = [TERRITORIES.index(segment) for segment in OF_SIDE[side]]
    return by_bronchi + weights.places[rows] @ found.places if usual_places else by_bronchi
