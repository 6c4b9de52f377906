"""Checking a tree file's list of branches. Errors say what is wrong; the caller adds the file's name."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.errors import InputError
from airwaytree.tree.tree import Note, Tree

MAX_BRANCHES = 100_000
MAX_CHILDREN = 100
MAX_MM = 100_000.0
SAME_POINT_MM = 0.01  # files round their coordinates
MAX_JOIN_MM = 5.0  # some programs leave the point at a fork to the parent alone


def parse_branches(branches: Any) -> tuple[Tree, list[dict[str, Any]]]:
    """The tree, and the branches in its order."""
    if not isinstance(branches, list) or not all(isinstance(branch, dict) for branch in branches):
        raise InputError('"branches" should be a list of objects, each with "id", "parent" and "points".')
    if len(branches) > MAX_BRANCHES:
        raise InputError(f"it has {len(branches):,} branches, and the limit is {MAX_BRANCHES:,}.")
    ids = [_identifier(branch.get("id")) for branch in branches]
    order, parents = _parents_first(ids, [_identifier(branch.get("parent")) for branch in branches])
    branches, ids = [branches[index] for index in order], [ids[index] for index in order]

    counts = [len(branch["points"]) if isinstance(branch.get("points"), list) else 0 for branch in branches]
    if 0 in counts:
        raise InputError(f'branch {ids[counts.index(0)]!r} has no list of "points".')
    points, radii = _per_point(branches, counts, "points", (3,)), _per_point(branches, counts, "radii", ())
    measured = any(branch.get("sections") for branch in branches)
    carinas = [index for index, b in enumerate(branches) if is_true(b.get("ends_at_carina"), "ends_at_carina")]
    if len(carinas) > 1:
        raise InputError(f'branches {ids[carinas[0]]!r} and {ids[carinas[1]]!r} both have "ends_at_carina". Keep one.')
    tree = Tree(
        parents=parents,
        offsets=np.cumsum([0, *counts]),
        points=points,
        radii=np.where(radii > 0, radii, np.nan),
        ids=np.array(ids) if all(isinstance(key, int) for key in ids) else np.arange(len(ids)),
        bridged=_per_point(branches, counts, "bridged", ()) > 0,
        leaked=np.array([is_true(branch.get("leaked"), "leaked") for branch in branches]),
        sections=_per_point(branches, counts, "sections", (3,)) if measured else None,
        known_carina=carinas[0] if carinas else None,
    )
    if np.isnan(points).any():
        raise InputError(
            f"branch {ids[tree.point_branches[np.isnan(points).any(axis=1)][0]]!r} has a NaN or null point."
        )
    if tree.child_counts.max() > MAX_CHILDREN:
        raise InputError(
            f"branch {ids[tree.child_counts.argmax()]!r} has more than {MAX_CHILDREN} children, the limit."
        )
    return _joined(tree, ids), branches


def numbers(values: Any, shape: tuple[int, ...]) -> Floats | None:
    """An array of this shape with NaN for null, or None if the values are anything else or out of all range."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None
    return array if array.shape == shape and not (np.abs(array) > MAX_MM).any() else None


def is_true(value: Any, key: str) -> bool:
    if value is None or value is False:
        return False
    word = str(value).lower()
    if word not in ("true", "1", "false", "0"):
        raise InputError(f'"{key}" should be true or false, not {value!r:.40}.')
    return word in ("true", "1")


def _identifier(value: Any) -> int | str | None:
    """7, 7.0 and "7" are one id."""
    if value is None or (type(value) is int and abs(value) < 2**62):
        return value
    text = str(value).strip().removesuffix(".0")
    if isinstance(value, bool | list | dict) or len(text) > 200:
        raise InputError(f'an "id" or "parent" is {value!r:.40}, and should be a number or a short text.')
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 19 else text or None


def _parents_first(ids: list[Any], parent_ids: list[Any]) -> tuple[list[int], Indices]:
    """An order with parents before their children, which is the file's own if it can be, and the parents in it."""
    index = {key: place for place, key in enumerate(ids)}
    if None in index:
        raise InputError(f'branch number {index[None] + 1} has no "id".')
    if len(index) < len(ids):
        raise InputError(f"two branches have the id {next(k for p, k in enumerate(ids) if index[k] != p)!r}.")
    for key, parent in zip(ids, parent_ids, strict=True):
        if parent not in index and parent not in (None, -1):
            raise InputError(f"branch {key!r} has the parent {parent!r}, which is not in the file.")
    parents = np.array([index.get(parent, -1) for parent in parent_ids])
    order = np.flatnonzero(parents < 0).tolist()
    if len(order) > 1:
        raise InputError(f"branches {ids[order[0]]!r} and {ids[order[1]]!r} both have no parent. Give one tree a file.")
    if (parents < np.arange(len(ids))).all():
        return list(range(len(ids))), parents

    children: dict[int, list[int]] = {}
    for branch, parent in enumerate(parents.tolist()):
        children.setdefault(parent, []).append(branch)
    for branch in order:
        order += children.get(branch, [])
    if len(order) < len(ids):
        stray = min(set(range(len(ids))) - set(order))
        raise InputError(f"the parents of branch {ids[stray]!r} run in a cycle. The trachea's parent should be null.")
    return order, np.append(-1, np.argsort(order)[parents[order[1:]]])


def _per_point(branches: list[dict[str, Any]], counts: list[int], key: str, shape: tuple[int, ...]) -> Floats:
    """One key's values at every point, NaN where absent. A single number stands for its whole branch."""
    given = [branch.get(key) for branch in branches]
    if not any(given):
        return np.full((sum(counts), *shape), np.nan)
    absent = [None] * shape[0] if shape else None
    lists = [
        values if isinstance(values, list) and values else [values or absent] * count
        for values, count in zip(given, counts, strict=True)
    ]
    array = numbers(list(chain.from_iterable(lists)), (sum(counts), *shape))
    if array is not None and list(map(len, lists)) == counts and (key == "points" or not (array < 0).any()):
        return array
    for branch, values, count in zip(branches, lists, counts, strict=True):
        array = numbers(values, (count, *shape))
        if array is None or (key != "points" and (array < 0).any()):
            culprit = branch["id"]
            break
    raise InputError(
        f'the "{key}" of branch {culprit!r} should be {"three numbers" if shape else "a number"} for each point, in mm '
        f"{'' if key == 'points' else 'from 0 '}up to {MAX_MM:g}."
    )


def _joined(tree: Tree, ids: list[Any]) -> Tree:
    """The tree with every branch starting at its parent's last point, and having at least two points."""
    forks = np.vstack([tree.starts[0], tree.ends[tree.parents[1:]]])
    gaps = np.linalg.norm(tree.starts - forks, axis=1)
    backwards = (gaps > SAME_POINT_MM) & (np.linalg.norm(tree.ends - forks, axis=1) <= SAME_POINT_MM)
    if (wrong := backwards | (gaps > MAX_JOIN_MM)).any():
        raise InputError(
            f"branch {ids[wrong.argmax()]!r} starts {gaps[wrong.argmax()]:.1f} mm from its parent's end. Points should "
            "run from proximal to distal, and start at the parent's last point."
        )
    apart = gaps > SAME_POINT_MM
    extended = apart | (np.diff(tree.offsets) == 1)
    order = np.insert(np.arange(len(tree.points)), tree.offsets[:-1][extended], tree.offsets[:-1][extended])
    offsets = tree.offsets + np.append(0, np.cumsum(extended))
    points = tree.points[order]
    points[offsets[:-1]] = forks
    message = f"Branches extended back to their parent's end: {apart.sum()}, by at most {gaps.max():.1f} mm."
    return replace(
        tree,
        offsets=offsets,
        points=points,
        radii=tree.radii[order],
        bridged=tree.bridged[order],
        sections=None if tree.sections is None else tree.sections[order],
        notes=(Note("branches-joined", message),) if apart.any() else (),
    )
