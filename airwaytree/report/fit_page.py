"""One page for a fit: its rules, what the cohort supports, where the rules sit in the lung, and groups compared."""

from collections import defaultdict
from math import ceil
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from airwaytree.labeling.nomenclature import LOBES
from airwaytree.report.pages import write_page
from airwaytree.report.rules_picture import fit_figure
from airwaytree.rules import Fit
from airwaytree.storage import as_rows
from airwaytree.study.rule_study import RuleStudy

_MAPS_A_ROW = 3


def write_fit_page(path: Path, fit: Fit, study: RuleStudy) -> None:
    count = len(fit.model)
    by_place: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for row in study.shares:
        if row["rule_0_share"] is not None:
            place = row["lobe"] or f"Generation {row['generation'] or '1 to 4'}"
            by_place[place][row["subject"]].append([row[f"rule_{rule}_share"] for rule in range(count)])
    places = [
        (place, len(own), [fmean(np.mean(scans, axis=0)[rule] for scans in own.values()) for rule in range(count)])
        for place, own in sorted(by_place.items(), key=lambda item: LOBES.index(item[0]) if item[0] in LOBES else -1)
    ]
    write_page(
        path,
        "fit.html",
        about=fit.model.provenance,
        conclusions=fit.conclusions(),
        picture=fit_figure(fit),
        rules=as_rows(fit.rule_table()),
        transitions=as_rows(fit.transition_table()),
        maps=_maps(study, count),
        places=places,
        groups=study.groups,
    )


def _maps(study: RuleStudy, count: int) -> Figure:
    """From the front: among the forks in each patch of lung, the share that has each rule."""
    has_rule = study.rules >= 0
    x, z = -study.positions[has_rule, 0], study.positions[has_rule, 2]
    down, across = ceil(count / _MAPS_A_ROW), min(count, _MAPS_A_ROW)
    figure = Figure(figsize=(11, 3.6 * down), layout="constrained")
    least = 5 if len(x) > 1000 else 1  # forks in a patch, so that its colour is not chance
    for rule in range(count):
        axes = figure.add_subplot(down, across, rule + 1)
        share = 100.0 * (study.rules[has_rule] == rule)
        cells = axes.hexbin(x, z, share, gridsize=18, mincnt=least, vmin=0, vmax=100, cmap="viridis")
        axes.plot(0, 0, "r+")
        axes.set(title=f"Rule {rule}", aspect="equal", xlabel="Right \N{LEFT RIGHT ARROW} left of the carina (mm)")
        axes.set_ylabel("Above the carina (mm)" if rule % across == 0 else "")
    figure.colorbar(cells, ax=figure.axes, shrink=0.8, label="Forks with the rule (%)")
    return figure
