"""Charts of calibre: the diameter on the way through each stenosis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from airwaytree.morphometry import diameter_profile
from airwaytree.report.picture import INK
from airwaytree.study.analysis import Analysis

MARK = "#d55e00"
MOST_PROFILES = 4


def profiles_figure(analysis: Analysis) -> Figure:
    """A chart for each way from the trachea that it takes to show the stenoses, worst first."""
    tree = analysis.tree
    ends = list(dict.fromkeys(stenosis.last_branch for stenosis in analysis.stenoses))
    ends = [end for end in ends if not any(end in tree.path_to(other)[:-1] for other in ends)][:MOST_PROFILES]
    figure = Figure(figsize=(11, 0.4 + 2.2 * len(ends)), layout="constrained")
    charts = figure.subplots(len(ends), sharex=True, squeeze=False)[:, 0]
    for axes, end in zip(charts, ends, strict=True):
        _draw_profile(axes, analysis, max(tree.children[end], key=tree.mean_radii.__getitem__, default=end))
    charts[-1].set_xlabel("Distance from the carina (mm)")
    return figure


def _draw_profile(axes: Axes, analysis: Analysis, end: int) -> None:
    places, diameters, points = diameter_profile(analysis.tree, end)
    known, branches = np.isfinite(diameters), analysis.tree.point_branches[points]
    axes.plot(places[known], diameters[known], ":", color=INK, linewidth=0.8)  # across the forks
    axes.plot(places, diameters, color=INK)
    for branch in np.unique(branches):
        own = places[branches == branch]
        axes.axvline(own[0], color="#cbd2d9", linewidth=0.6, zorder=0)
        name = analysis.naming.names[branch]
        axes.text(own.mean(), 1, name, transform=axes.get_xaxis_transform(), ha="center", va="bottom", fontsize=9)
    for stenosis in analysis.stenoses:
        if stenosis.branch in branches:
            span, reference = places[np.isin(points, stenosis.points)][[0, -1]], stenosis.reference_diameter_mm
            axes.axvspan(*span, color=MARK, alpha=0.15, linewidth=0)
            axes.plot(span, [reference, reference], "--", color=MARK)
            label = f"{stenosis.area_reduction_percent:.0f}%"
            axes.text(span.mean(), reference, label, ha="center", va="bottom", color=MARK, weight="bold")
    axes.set(ylim=(0, 1.2 * np.nanmax(diameters)), ylabel="Diameter (mm)")
    axes.spines[["top", "right"]].set_visible(False)
