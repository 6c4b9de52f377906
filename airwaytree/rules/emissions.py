"""How likely each bifurcation's angles are under each rule.

Measuring loses information. It sorts the two branching angles and drops their sign, and it folds the roll into
[0, 90]. So several true angles, its "images", give one measurement, whose density is the sum of theirs.
A plain Gaussian is the case of a single image.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from airwaytree.arrays import Degrees, Floats
from airwaytree.rules.model import RuleModel

MAX_ROLL_STD_DEG = 45.0  # folded, this is already uniform to about 1%; a wider one would need more images
_ROUGH_ROLL_STEP_DEG = 0.25


def fold_roll(phi: Degrees) -> Degrees:
    """The unsigned angle in [0, 90] between two planes that are rolled by `phi`."""
    return np.abs((phi + 90) % 180 - 90)


def as_measured(angles: Degrees) -> Degrees:
    """(N, 3) what measuring would make of these true angles."""
    return np.column_stack([np.sort(np.abs(angles[:, :2]), axis=1), fold_roll(angles[:, 2])])


class Factor:
    """C angles whose density is independent of the others', with K images for each of N nodes."""

    def __init__(self, columns: slice, images: Degrees, dtype: type) -> None:
        """`columns` picks among alpha1, alpha2 and phi. `images` is (C, K, N)."""
        known = np.isfinite(images)
        values = np.where(known, images, 0)
        self.columns = columns
        self.powers: Floats = np.concatenate([known, values, values**2]).astype(dtype)  # all zero where missing
        # A missing angle has density 1 in each of its images, and this undoes their sum.
        self.log_scales = np.where(known.any(axis=(0, 1)), 0, -np.log(images.shape[1]))

    def to_nodes(self, values: Floats) -> Floats:
        return values

    def from_nodes(self, weights: Floats) -> Floats:
        return weights


class RoundedRolls(Factor):
    """Rounded, any number of rolls has a few hundred distinct values, and only those need a density."""

    def __init__(self, phi: Degrees, dtype: type) -> None:
        rounded = np.round(phi / _ROUGH_ROLL_STEP_DEG) * _ROUGH_ROLL_STEP_DEG
        distinct, self.index, counts = np.unique(rounded, return_inverse=True, return_counts=True)
        self.order, self.firsts = np.argsort(self.index), np.cumsum(counts) - counts
        super().__init__(slice(2, 3), _roll_images(distinct), dtype)

    def to_nodes(self, values: Floats) -> Floats:
        return values.take(self.index, axis=-1)

    def from_nodes(self, weights: Floats) -> Floats:
        return np.add.reduceat(weights.take(self.order, axis=1), self.firsts, axis=1)


def factors_of(angles: Degrees, emission: str, rough: bool = False) -> list[Factor]:
    """`rough` factors are in single precision, with rounded rolls: good enough to rank a fit's starts."""
    dtype = np.float32 if rough else np.float64
    if emission == "gaussian":
        return [Factor(slice(0, 3), angles.T[:, None], dtype)]
    small, large, phi = as_measured(angles).T
    small = np.where(np.isnan(large), np.nan, small)  # one angle alone cannot be placed as the smaller or the larger
    # Either child may have the smaller angle, and that child may lean to its sibling's side of the parent.
    alphas = Factor(slice(0, 2), np.array([[small, -small, large, large], [large, large, small, -small]]), dtype)
    return [alphas, RoundedRolls(phi, dtype) if rough else Factor(slice(2, 3), _roll_images(phi), dtype)]


def _roll_images(phi: Degrees) -> Degrees:
    return np.array([[phi, -phi, 180 - phi, 180 + phi, phi - 180]])


def gaussian_coefficients(means: Any, variances: Any, log: Any = np.log) -> list[Any]:
    """A Gaussian's log density as the coefficients of 1, x and x squared. For NumPy or, with its `log`, PyTorch."""
    return [-0.5 * (means**2 / variances + log(2 * np.pi * variances)), means / variances, -0.5 / variances]


@dataclass(frozen=True, eq=False)
class Emissions:
    """The densities of N nodes under R rules. Each node's are scaled, to stay in floating-point range."""

    densities: Floats  # (R, N)
    log_scales: Floats  # (N,) add this to the log of a density to undo the scaling
    _factors: list[Factor]
    _images: list[Floats]  # per factor, (R, K, N) each image's density
    _sums: list[Floats]  # per factor, (R, N)

    @classmethod
    def of(cls, factors: list[Factor], model: RuleModel) -> "Emissions":
        images, log_scales = zip(*(_image_densities(factor, model) for factor in factors), strict=True)
        sums = [densities.sum(axis=1) for densities in images]
        densities = reduce(np.multiply, [factor.to_nodes(part) for factor, part in zip(factors, sums, strict=True)])
        return cls(densities, reduce(np.add, log_scales), factors, list(images), sums)

    def moments(self, weights: Floats) -> Floats:
        """(3, R, 3) per rule and angle, the sums of 1, x and x squared over the images, given (R, N) node weights."""
        moments = np.empty((3, len(weights), 3))
        for factor, images, sums in zip(self._factors, self._images, self._sums, strict=True):
            shares = (images * (factor.from_nodes(weights) / sums)[:, None]).reshape(len(weights), -1)
            totals = factor.powers.reshape(len(factor.powers), -1) @ shares.T
            moments[:, :, factor.columns] = totals.reshape(3, -1, len(weights)).transpose(0, 2, 1)
        return moments


def _image_densities(factor: Factor, model: RuleModel) -> tuple[Floats, Floats]:
    terms, images, nodes = factor.powers.shape
    means, stds = model.means_deg[:, factor.columns], model.stds_deg[:, factor.columns]
    coefficients = np.hstack(gaussian_coefficients(means, stds**2)).astype(factor.powers.dtype)
    logs = (coefficients @ factor.powers.reshape(terms, images * nodes)).reshape(len(model), images, nodes)
    peaks = logs.max(axis=(0, 1))
    logs -= peaks
    np.maximum(logs, np.log(np.finfo(logs.dtype).tiny) / 3, out=logs)  # so that products of densities stay above zero
    return np.exp(logs, out=logs), factor.to_nodes(peaks + factor.log_scales)
