"""What the cohort's page shows of each comparison: its findings, and a tree coloured by the difference in diameter."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.storage import Row
from airwaytree.study.comparisons import DIFFERS
from airwaytree.synthetic import synthetic_airways

_SCALE_PERCENT = 25  # fixed, so that noise stays pale
_UNTESTED = "#c8ccd0"


class Contrast(NamedTuple):
    compared: str  # "groups" or "visits"
    first: str
    second: str
    tests: int
    findings: list[Row]
    others: list[Row]  # the other tests of whole cases and of bronchi down to the segments
    picture: Figure | None


def contrasts(rows: Sequence[Row]) -> list[Contrast]:
    found = []
    for (compared, first, second), group in groupby(rows, lambda row: (row["compared"], row["first"], row["second"])):
        tested = [row for row in group if "p" in row]
        findings = sorted((row for row in tested if row["finding"] == DIFFERS), key=lambda row: row["p"])
        others = [row for row in tested if row["finding"] != DIFFERS and _is_listed(row)]
        diameters = {row["bronchus"]: row for row in tested if row["measure"] == "diameter_mm"}
        picture = _tree_figure(diameters) if diameters else None
        found.append(Contrast(compared, first, second, len(tested), findings, others, picture))
    return found


def _is_listed(row: Row) -> bool:
    if row["bronchus"]:
        return row["measure"] != "length_mm" and BRONCHI[row["bronchus"]].level != "subsegment"
    return not row["measure"].startswith("count_")


def _tree_figure(diameters: dict[str, Row]) -> Figure:
    """On the synthetic tree, as a diagram: from the front, and each lung from its side."""
    airways = synthetic_airways()
    tree, names = airways.tree, airways.columns["name"]
    colours = ScalarMappable(Normalize(-_SCALE_PERCENT, _SCALE_PERCENT), "RdBu")
    shown = [name is not None and (BRONCHI[name].level != "subsegment" or name in diameters) for name in names]
    drawn = tree.sum_over_subtrees(np.array(shown))
    on_right = tree.ends[:, 0] > tree.ends[0, 0]
    on_right = tree.sum_from_root(on_right & (tree.parents == 0))
    views = {"Right lung, from the right": (1, 1, on_right), "From the front": (0, -1, drawn)}
    views["Left lung, from the left"] = (1, -1, ~on_right)

    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=[1, 1.6, 1])
    for axes, (title, (across, sign, side)) in zip(panels, views.items(), strict=True):
        for branch in np.flatnonzero(drawn & (side | (tree.parents < 0))).tolist():
            x, z = sign * tree.points[tree.span(branch), across], tree.points[tree.span(branch), 2]
            row, width = diameters.get(names[branch] or ""), 1.7 * tree.mean_radii[branch] + 1
            differs = row is not None and row["finding"] == DIFFERS
            colour = colours.to_rgba(row["difference_percent"]) if row else _UNTESTED
            axes.plot(x, z, color="black" if differs else "#7b8794", lw=width + (3 if differs else 1), zorder=1)
            axes.plot(x, z, color=colour, lw=width, zorder=2)
            if row and (differs or (across == 1 and BRONCHI[row["bronchus"]].level == "segment")):
                text = f"{row['bronchus']} {row['difference_percent']:+.0f}%" if differs else row["bronchus"]
                box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
                style = {"fontsize": 9, "fontweight": "bold"} if differs else {"fontsize": 7}
                axes.annotate(text, (x[-1], z[-1]), (4, 3), textcoords="offset points", bbox=box, **style)
        axes.set(title=title, aspect="equal", adjustable="datalim")
        axes.margins(0.1, 0.03)
        axes.set_axis_off()
    figure.colorbar(colours, ax=panels, shrink=0.7, extend="both", label="Difference in diameter (%)")
    return figure
