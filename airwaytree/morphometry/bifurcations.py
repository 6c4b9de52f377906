"""The three angles of every bifurcation, from end-to-end chords."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from airwaytree.arrays import Degrees, Flags, Indices, Vectors, listed, unit
from airwaytree.tree import Tree

TRACHEA_RADII = 13.0  # a trachea's usual length
MIN_PLANE_SINE = 1e-3  # children closer than this to one line span no plane


@dataclass(frozen=True, eq=False)
class Bifurcations:
    """N bifurcations, parents first. A fork with k children is k - 1 bifurcations at one place."""

    branches: Indices  # (N,) the branch that ends at the fork
    parents: Indices  # (N,) the bifurcation above, -1 in the trachea and for the first
    positions: Vectors  # (N, 3)
    angles: Degrees  # (N, 3) alpha1 <= alpha2, and phi in [0, 90]; NaN where undefined
    split: Flags  # (N,) part of a fork with three or more children
    branch_angles: Degrees  # (B,) the alpha at which each branch leaves its fork; only children share their parent's

    def __len__(self) -> int:
        return len(self.branches)

    def table(self, tree: Tree) -> dict[str, list[Any]]:
        return {
            "bifurcation": list(range(len(self))),
            "parent_bifurcation": [parent if parent >= 0 else None for parent in self.parents.tolist()],
            "branch": tree.ids[self.branches].tolist(),
            "generation": tree.generations[self.branches].tolist(),
            **{f"{axis}_mm": listed(self.positions[:, i]) for i, axis in enumerate("ras")},
            **{f"{name}_deg": listed(self.angles[:, i]) for i, name in enumerate(("alpha1", "alpha2", "phi"))},
            "split_trifurcation": self.split.tolist(),
        }


def measure_bifurcations(tree: Tree) -> Bifurcations:
    """Measure every fork of a tree. A run of single-child branches counts as one branch.

    Returns:
        A row a bifurcation, parents first, with its angles in degrees and its position in RAS mm.
    """
    simple, index = tree.simplified()
    last_of_run = np.zeros(len(simple), dtype=np.intp)
    np.maximum.at(last_of_run, index, np.arange(len(tree)))

    directions, rows = _binary_forks(simple)
    forks, stems, children = rows[:, 0], rows[:, 1], rows[:, 2:]
    row_above = np.full(len(directions), -1)
    row_above[children] = np.arange(len(rows))[:, None]
    parents = np.where(simple.in_trachea[forks] & (stems == forks), -1, row_above[stems])
    directions[simple.carina] = _tracheal_direction(simple)

    directions[~directions.any(axis=1)] = np.nan  # a branch that ends where it starts points nowhere
    directions[: len(simple)][simple.leaked] = np.nan
    if simple.starts_in_stub:
        directions[0] = np.nan
    cosines = np.einsum("ij,ikj->ik", directions[stems], directions[children])
    cosines[np.isnan(cosines).any(axis=1)] = np.nan  # with one unknown, the other could be alpha1 or alpha2
    leaving = np.full(len(directions), np.nan)
    leaving[children] = np.degrees(np.arccos(cosines.clip(-1, 1)))
    alphas = np.sort(leaving[children], axis=1)
    phi = _roll_angles(np.cross(directions[children[:, 0]], directions[children[:, 1]]), parents)
    angles, split = np.column_stack([alphas, phi]), simple.child_counts[forks] > 2
    return Bifurcations(last_of_run[forks], parents, simple.ends[forks], angles, split, leaving[index])


def _tracheal_direction(tree: Tree) -> Vectors:
    """The chord of the whole trachea, even where a tracheal bronchus divides it or a tube hides its upper part."""
    carina, tops = tree.ends[tree.carina], np.vstack([tree.tube, tree.starts[0]])
    within = ~(np.linalg.norm(tops - carina, axis=1) > TRACHEA_RADII * tree.mean_radii[tree.carina])
    return unit(carina - tops[np.append(within[:-1], True).argmax()])


def _binary_forks(tree: Tree) -> tuple[Vectors, Indices]:
    """Unit directions, and a row a bifurcation: its branch, then its stem and two children as indices of directions.

    At a wider fork, the child that points furthest from the others leaves first. The others carry on as a stem of no
    length, in their mean direction. So does a branch that is shorter than its radius, whose own chord is only noise.
    """
    chords = unit(tree.ends - tree.starts)
    within_fork = (tree.lengths < tree.widest_radii) & (tree.child_counts > 1) & (tree.parents >= 0)
    for branch in np.flatnonzero(within_fork)[::-1]:
        chords[branch] = unit(chords[tree.children[branch]].sum(axis=0))
    added: list[Vectors] = []
    rows: list[tuple[int, ...]] = []
    for fork in np.flatnonzero(tree.child_counts > 1).tolist():
        stem, children = fork, list(tree.children[fork])
        while len(children) > 2:
            others = unit(chords[children].sum(axis=0) - chords[children])
            outlier = int(np.einsum("ij,ij->i", others, chords[children]).round(9).argmin())
            rest = len(tree) + len(added)
            added.append(others[outlier])
            rows.append((fork, stem, children.pop(outlier), rest))
            stem = rest
        rows.append((fork, stem, *children))
    return np.vstack([chords, *added]), np.array(rows, dtype=np.intp).reshape(-1, 4)


def _roll_angles(normals: Vectors, parents: Indices) -> Degrees:
    """Angle between each bifurcation's plane and its parent's, in [0, 90]."""
    normals = np.where(np.linalg.norm(normals, axis=1, keepdims=True) > MIN_PLANE_SINE, unit(normals), np.nan)
    cosines = np.abs(np.einsum("ij,ij->i", normals, normals[parents]))  # a plane has no front or back
    return np.where(parents >= 0, np.degrees(np.arccos(cosines.clip(max=1))), np.nan)
