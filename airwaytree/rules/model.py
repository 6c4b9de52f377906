"""The hidden Markov model of branching rules."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from airwaytree.arrays import Degrees, Floats, Indices

ANGLES = ("alpha1", "alpha2", "phi")
EMISSIONS = ("folded", "gaussian")
MAX_RULES = 50

# The paper's priors, which it states in radians. Both Dirichlet priors are flat.
MEAN_VARIANCE_RAD2 = 0.1  # each mean angle is Normal(0, this)
VARIANCE_SHAPE = 1.0  # each variance is InverseGamma(shape, scale)
VARIANCE_SCALE_RAD2 = 0.1
DEG2_PER_RAD2 = np.degrees(1) ** 2


@dataclass(frozen=True, eq=False)
class RuleModel:
    """R branching rules, each a Gaussian over three angles, and how one rule follows another down the tree.

    With the "folded" emission the Gaussians describe the angles before measuring sorts and folds them.
    With "gaussian", the paper's choice, they describe the measured angles.
    """

    start: Floats  # (R,) probability of each rule one generation below the carina
    transition: Floats  # (R, R) probability of a child's rule (column) given its parent's (row)
    means_deg: Degrees  # (R, 3) alpha1, alpha2, phi
    stds_deg: Degrees  # (R, 3)
    emission: str = "folded"
    provenance: dict[str, Any] = field(default_factory=dict)  # what it was fitted on, and how

    def __len__(self) -> int:
        return len(self.start)

    @property
    def parameter_count(self) -> int:
        return (len(self) + 1) * (len(self) - 1) + 2 * self.means_deg.size

    def in_stable_order(self) -> "RuleModel":
        """The same model with its rules numbered from the narrowest fork to the widest."""
        return self.reordered(np.argsort(self.means_deg @ [1, 1, 0.1], kind="stable"))  # the roll only breaks near-ties

    def reordered(self, order: Indices) -> "RuleModel":
        return replace(
            self,
            start=self.start[order],
            transition=self.transition[np.ix_(order, order)],
            means_deg=self.means_deg[order],
            stds_deg=self.stds_deg[order],
        )

    def rule_table(self) -> dict[str, list[Any]]:
        """A row a rule: its starting probability, and the mean and standard deviation of each angle."""
        table = {"rule": list(range(len(self))), "start_probability": self.start.round(4).tolist()}
        for column, angle in enumerate(ANGLES):
            table[f"{angle}_mean_deg"] = self.means_deg[:, column].round(2).tolist()
            table[f"{angle}_sd_deg"] = self.stds_deg[:, column].round(2).tolist()
        return table

    def transition_table(self) -> dict[str, list[Any]]:
        """A row a parent's rule, with the probability of each rule in its child."""
        columns = {f"to_rule_{rule}": column.round(4).tolist() for rule, column in enumerate(self.transition.T)}
        return {"from_rule": list(range(len(self))), **columns}
