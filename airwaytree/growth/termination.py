"""Why branches end: the paper's logistic regression on what each tip perceives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Floats, unit
from airwaytree.errors import InputError
from airwaytree.growth.space import GrowthSpace, Perception
from airwaytree.tree import Tree

if TYPE_CHECKING:
    from airwaytree.images import Mask

PRIORS = ("none", "gaussian", "laplace")
_LEAST_SHARE_IN_LUNG = 0.5


class Terminations(NamedTuple):
    """The decision at the tip of every branch below the trachea."""

    features: Floats  # (N, 4) d1 to d4: outside the lung, crowded, heading for free room, young
    continued: Flags  # (N,) the branch forks

    @classmethod
    def pooled(cls, trees: Sequence["Terminations"]) -> "Terminations":
        return cls(np.concatenate([tree.features for tree in trees]), np.concatenate([t.continued for t in trees]))

    def accuracy(self, weights: Floats) -> float:
        """The share of the decisions that these weights predict."""
        return float(np.mean((self.features @ weights > 0) == self.continued))


def observe_terminations(tree: Tree, lung: "Mask | GrowthSpace | None" = None) -> Terminations:
    """Replay a tree's growth, a generation at a time, in its lung mask (default: the built-in lungs)."""
    tree, _ = tree.simplified()
    space = GrowthSpace.of(lung)
    if len(tree) == 1:
        raise InputError("The tree has no bifurcation, so there is no growth to observe. Use a deeper tree.")
    # A lung mask often leaves out the airways themselves, so look at the room around each end.
    around_ends = space.cells(tree.ends[tree.child_counts == 0])[:, None] + space.ball
    if space.inside.take(around_ends).any(axis=1).mean() < _LEAST_SHARE_IN_LUNG:
        raise InputError("Most of the tree ends outside the lung mask. Give the lung mask of the same scan.")
    perception, chords = Perception(space), tree.ends - tree.starts
    features = [perception.advance(tree.ends[level], chords[level], at) for at, level in enumerate(tree.levels[1:])]
    return Terminations(np.concatenate(features), tree.child_counts[np.concatenate(tree.levels[1:])] > 0)


def fit_termination_weights(trees: Sequence[Terminations], prior: str = "none") -> Floats:
    """The weights w1 to w4, by maximum likelihood or under a standard Gaussian or Laplace prior.

    They are scaled to length one, because only their direction decides whether a branch ends.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    if prior not in PRIORS:
        raise InputError(f"There is no prior {prior!r}. The choices are: {', '.join(PRIORS)}.")
    features, continued = Terminations.pooled(trees)
    signed = np.where(continued[:, None], features, -features)

    def loss(halves: Floats) -> tuple[float, Floats]:
        """The weights are a positive half less a negative half, which makes the Laplace prior smooth."""
        weights = halves[:4] - halves[4:]
        margins = signed @ weights
        value, slope = np.logaddexp(0, -margins).sum(), -expit(-margins) @ signed
        if prior == "gaussian":
            value, slope = value + weights @ weights / 2, slope + weights
        laplace = prior == "laplace"
        return value + laplace * halves.sum(), np.append(slope, -slope) + laplace

    halves = minimize(loss, np.zeros(8), jac=True, method="L-BFGS-B", bounds=[(0, None)] * 8).x
    return unit(halves[:4] - halves[4:])
