"""Tidying a fitted model whose angles are sorted and folded.

Near a fold, a mean and its spread trade off almost freely: a roll of 90 +- 5 degrees measures much like 88 +- 4.6,
and branching angles of 45 and 45 much like 43 and 47. Left alone, the fit would report chance as a difference.
"""

from dataclasses import replace

import numpy as np

from airwaytree.rules.emissions import MAX_ROLL_STD_DEG, as_measured
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import infer
from airwaytree.rules.model import RuleModel


def settle_on_folds(model: RuleModel, forest: Forest) -> RuleModel:
    """Give each rule equal branching angles, and a roll of exactly 0 or 90, where that lowers the BIC."""
    model = _in_measured_range(model)
    log_likelihood = infer(forest, model, "tree").log_likelihood
    for rule in range(len(model)):
        alpha1, alpha2, phi = model.means_deg[rule]
        for columns, fold in ((slice(0, 2), (alpha1 + alpha2) / 2), (slice(2, 3), 90.0 * round(phi / 90))):
            means, stds = model.means_deg.copy(), model.stds_deg.copy()
            offsets, variances = (means[rule, columns] - fold) ** 2, stds[rule, columns] ** 2
            means[rule, columns], stds[rule, columns] = fold, np.sqrt(np.mean(variances + offsets))
            if offsets.sum() > variances.mean() or stds[rule, 2] > MAX_ROLL_STD_DEG:
                continue  # a standard deviation clear of the fold, or a roll with no preferred value
            candidate = replace(model, means_deg=means, stds_deg=stds)
            on_fold = infer(forest, candidate, "tree").log_likelihood
            parameters_saved = len(offsets)
            if 2 * (log_likelihood - on_fold) < parameters_saved * np.log(len(forest)):
                model, log_likelihood = candidate, on_fold
    return model


def _in_measured_range(model: RuleModel) -> RuleModel:
    """The equivalent model with alpha1 <= alpha2 and phi in [0, 90]."""
    stds = model.stds_deg.copy()
    swapped = np.abs(model.means_deg[:, 0]) > np.abs(model.means_deg[:, 1])
    stds[swapped] = stds[swapped][:, [1, 0, 2]]
    means = as_measured(model.means_deg)
    means[:, 0] *= np.where(model.means_deg[:, :2].min(axis=1) < 0, -1, 1)  # both children on one side
    return replace(model, means_deg=means, stds_deg=stds)
