"""A picture of a model: each rule drawn as a bifurcation, the transitions, and the BIC curve."""

from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Wedge
from matplotlib.ticker import MaxNLocator

from airwaytree.rules.fitting import Fit
from airwaytree.rules.model import RuleModel
from airwaytree.rules.uncertainty import LEAST_MARGIN
from airwaytree.storage import replacing

_RULES_A_ROW = 3
_PARENT_COLOUR, _CHILD_COLOUR = "0.55", "#1f6fb2"


def write_fit_picture(path: str | Path, fit: Fit) -> None:
    with replacing(Path(path)) as scratch:
        fit_figure(fit).savefig(scratch, dpi=90)


def fit_figure(fit: Fit) -> Figure:
    model = fit.model
    rows = ceil(len(model) / _RULES_A_ROW)
    figure = Figure(figsize=(11, 2.6 * rows + 3.4), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=[2.6 * rows, 3.4])
    panels = top.subfigures(rows, min(len(model), _RULES_A_ROW), squeeze=False)
    for rule in range(len(model)):
        _draw_rule(panels.flat[rule], model, rule)
    transitions, curve = bottom.subplots(1, 2)
    _draw_transitions(transitions, model)
    _draw_bic(curve, fit)
    return figure


def _draw_rule(panel: SubFigure, model: RuleModel, rule: int) -> None:
    """From the side, and along the parent. Shading spans a standard deviation each way."""
    (alpha1, alpha2, phi), (sd1, sd2, sd_phi) = model.means_deg[rule], model.stds_deg[rule]
    panel.suptitle(f"Rule {rule}", fontweight="bold")
    side, along = panel.subplots(1, 2)
    side.plot([0, 0], [1, 0], color=_PARENT_COLOUR, linewidth=5)
    _draw_ray(side, -90 - alpha1, sd1)
    _draw_ray(side, -90 + alpha2, sd2)
    side.set_title(f"From the side\nalpha1 {alpha1:.0f}° ± {sd1:.0f}°\nalpha2 {alpha2:.0f}° ± {sd2:.0f}°", fontsize=9)
    along.plot([-1, 1], [0, 0], color=_PARENT_COLOUR, linewidth=5)
    _draw_ray(along, phi, sd_phi)
    _draw_ray(along, phi + 180, sd_phi)
    along.set_title(f"Along the parent\nphi {phi:.0f}° ± {sd_phi:.0f}°\nfrom its plane (grey)", fontsize=9)
    for axes in (side, along):
        axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
        axes.set_axis_off()


def _draw_ray(axes: Axes, angle: float, spread: float) -> None:
    axes.add_patch(Wedge((0, 0), 1, angle - spread, angle + spread, color=_CHILD_COLOUR, alpha=0.2, linewidth=0))
    axes.plot([0, np.cos(np.radians(angle))], [0, np.sin(np.radians(angle))], color=_CHILD_COLOUR, linewidth=3)


def _draw_transitions(axes: Axes, model: RuleModel) -> None:
    table = np.vstack([model.start, model.transition])
    axes.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(model) <= 10:  # more would not be legible
        for (row, column), value in np.ndenumerate(table):
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color="white" if value > 0.6 else "black")
    axes.set_xticks(range(len(model)))
    axes.set_yticks(range(len(table)), ["start", *map(str, range(len(model)))])
    axes.set(title="Transition probabilities", xlabel="Child's rule", ylabel="Parent's rule")


def _draw_bic(axes: Axes, fit: Fit) -> None:
    table = fit.bic_table()
    errors = 2 * np.array(table["standard_error"])
    axes.errorbar(table["rules"], table["bic_above_lowest"], errors, fmt="o-", color=_CHILD_COLOUR, capsize=3)
    axes.axhspan(0, LEAST_MARGIN, color=_PARENT_COLOUR, alpha=0.2, linewidth=0)
    axes.axvline(len(fit.model), color=_PARENT_COLOUR, linestyle=":")
    axes.set_yscale("symlog", linthresh=10)
    axes.set_ylim(-1, max(10, axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(title="Choice of the number of rules", xlabel="Rules", ylabel="Mean BIC above the lowest, ± 2 SE")
