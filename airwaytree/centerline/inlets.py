"""How well each place would do as the tree's inlet: from the true one, air flows nearly straight on at every fork.

From any other, it goes backwards through the forks in between, and turns sharply into their side branches. A turn
counts 1 - cos(angle), times the radius of the branch turned into as a share of the widest at that fork.
"""

from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Floats, Indices, Vectors, unit
from airwaytree.centerline.skeleton import Skeleton
from airwaytree.graphs import follow


class Inlets(NamedTuple):
    """First the end of every branch, be it a tip or a fork, and then the place where it bends most."""

    nodes: Indices
    outward: Vectors  # where the missing stem would lie; zero at a tip, which needs none
    turning: Floats  # over the whole tree, less a constant


def possible_inlets(skeleton: Skeleton) -> Inlets:
    """`skeleton` hangs from a fork, so its first branch is that one node."""
    tree = skeleton.tree
    is_leaf, parents = tree.child_counts == 0, tree.parents.clip(min=0)
    # A branch shorter than its fork is wide has no direction to speak of, and its two ends count as one fork.
    within_fork = ~is_leaf & (np.linalg.norm(skeleton.chords, axis=1) < 2 * skeleton.radii[skeleton.lasts[parents]])
    forks = follow(np.where(within_fork, tree.parents, -1))
    above = forks[parents]

    radii = np.where(within_fork, 0, tree.mean_radii)
    directions = unit(skeleton.chords)
    widest, onward = radii.clip(min=1e-9), -directions * radii[:, None]  # of the arms at each branch's end
    np.maximum.at(widest, above, radii)
    np.add.at(onward, above, directions * radii[:, None])

    # The turning at a fork that is entered by one of its arms, or by a missing stem that points the best way.
    from_parent = (np.einsum("ij,ij->i", -directions, onward) - 2 * radii) / widest
    from_child = (np.einsum("ij,ij->i", directions, onward[above]) - 2 * radii) / widest[above]
    from_stem = -np.linalg.norm(onward, axis=1) / widest

    # Only the forks between the first one and the inlet are entered by another arm than their parent.
    along = tree.sum_from_root(np.where(within_fork, 0, from_child - from_parent[above]))
    at_ends = np.where(is_leaf, along, along + from_stem - from_parent)
    at_ends[forks != np.arange(len(tree))] = np.inf
    bends = _bends(skeleton)
    return Inlets(
        np.append(skeleton.lasts, bends.nodes),
        np.vstack([-unit(onward) * ~is_leaf[:, None], bends.outward]),
        np.append(at_ends, np.where(within_fork, np.inf, along + bends.turning)),
    )


def _bends(skeleton: Skeleton) -> Inlets:
    """A fork that has lost its stem is a mere bend. `turning` is that from entering there, less that from passing."""
    tree = skeleton.tree
    offsets = np.stack([tree.points - end[skeleton.branches] for end in (tree.ends - skeleton.chords, tree.ends)])
    detours = np.sqrt(np.linalg.norm(offsets, axis=2)).sum(axis=0)  # square roots favour the middle of a straight one
    nodes = np.lexsort((detours, skeleton.branches))[skeleton.lasts]
    one, other = unit(offsets[:, nodes])
    entering, passing = 2 - np.linalg.norm(one + other, axis=1), 1 + np.einsum("ij,ij->i", one, other)
    return Inlets(nodes, unit(one + other), entering - passing)
