"""The named tree from the front, between side views of each lung."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from airwaytree.arrays import Flags, Floats, Vectors
from airwaytree.labeling.nomenclature import BRONCHI, lineage
from airwaytree.report.shading import shade
from airwaytree.study.analysis import Analysis
from airwaytree.study.segmentation import LEAK_RGB, UNNAMED_RGB, territories

PIXELS_ACROSS = 1100
INK, FAINT = "#1f2933", "#7b8794"
_R, _A, _S = np.eye(3)


class View(NamedTuple):
    title: str
    axes: Vectors  # rows point right, up and towards the viewer
    sides: str  # the directions at its left and right edge
    hidden: str | None = None  # the main bronchus that would be in the way


FRONT = View("From the front", np.array([-_R, _S, _A]), "RL")
RIGHT = View("Right lung, from the right", np.array([_A, _S, _R]), "PA", hidden="LMB")
LEFT = View("Left lung, from the left", np.array([-_A, _S, -_R]), "AP", hidden="RMB")
SIDE = View("From the left", LEFT.axes, "AP")


def branch_colours(analysis: Analysis) -> Floats:
    colours = np.array([BRONCHI[code].rgb if code else UNNAMED_RGB for code in territories(analysis)])
    colours[analysis.tree.leaked] = LEAK_RGB
    return colours


def tree_figure(analysis: Analysis) -> Figure:
    tree, codes, colours = analysis.tree, territories(analysis), branch_colours(analysis)
    size = max(float(np.ptp(tree.points, axis=0).max()), 40)
    views = [RIGHT, FRONT, LEFT] if {"RMB", "LMB"} <= set(codes) else [FRONT, SIDE]
    shown = [~tree.sum_from_root(np.array([bool(c and v.hidden in lineage(c)) for c in codes])) for v in views]
    for flags in shown:
        flags[0] = True
    images = [shade(tree, flags, colours, v.axes, size / PIXELS_ACROSS) for v, flags in zip(views, shown, strict=True)]
    margin = 0.14 * size
    widths = [extent[1] - extent[0] + 2 * margin for _, extent in images]
    bottom, top = min(e[2] for _, e in images) - 0.06 * size, max(e[3] for _, e in images) + 0.02 * size

    height = float(np.clip(11 * (top - bottom) / sum(widths), 2, 6.5))
    figure = Figure(figsize=(11, height + 0.35))
    panels = figure.subplots(1, len(views), width_ratios=widths)
    figure.subplots_adjust(0, 0, 1, height / (height + 0.35), wspace=0)
    for axes, view, flags, (image, extent) in zip(panels, views, shown, images, strict=True):
        axes.imshow(image, origin="lower", extent=extent, interpolation="antialiased")
        axes.set(xlim=(extent[0] - margin, extent[1] + margin), ylim=(bottom, top))
        axes.set_axis_off()
        axes.set_title(view.title, fontsize=11, color=INK)
        if not analysis.naming.withheld:  # names are withheld when the directions are in doubt
            for x, side in zip((extent[0] - margin / 2, extent[1] + margin / 2), view.sides, strict=True):
                axes.text(x, top - 0.05 * size, side, ha="center", fontsize=12, color=FAINT, weight="bold")
        named = [code if visible else None for code, visible in zip(codes, flags, strict=True)]
        ends = tree.ends @ view.axes[:2].T
        _call_out(axes, _anchors(ends, named, tree.child_counts == 0), ends[0, 0], extent, 0.05 * size)
    _scale_bar(panels[views.index(FRONT)], bottom + 0.045 * size)
    return figure


def _anchors(ends: Floats, codes: list[str | None], tips: Flags) -> dict[str, Floats]:
    """For each segment, the tip that lies furthest in the direction that it grows."""
    anchors = {}
    for code in dict.fromkeys(c for c in codes if c and BRONCHI[c].level in ("segment", "variant")):
        own = np.array([other == code for other in codes])
        points = ends[own & tips] if (own & tips).any() else ends[own]
        anchors[code] = points[(points @ (points.mean(axis=0) - ends[own][0])).argmax()]
    return anchors


def _call_out(axes: Axes, anchors: dict[str, Floats], middle: float, extent: tuple[float, ...], line: float) -> None:
    """Labels in a column on each side, as near to their anchors' height as they can be without overlapping."""
    for sign, edge in ((-1, extent[0]), (1, extent[1])):
        codes = sorted(
            (c for c, point in anchors.items() if (point[0] > middle) == (sign > 0)), key=lambda c: anchors[c][1]
        )
        slack = np.array([anchors[code][1] for code in codes]) - line * np.arange(len(codes))
        heights = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
        for code, height in zip(codes, heights + line * np.arange(len(codes)), strict=True):
            x = edge + sign * 0.3 * line
            axes.plot(
                [anchors[code][0], x],
                [anchors[code][1], height],
                ".-",
                color=FAINT,
                linewidth=0.5,
                markersize=2.5,
                markevery=[0],
            )
            dark = np.dot(BRONCHI[code].rgb, (0.3, 0.59, 0.11)) < 0.5
            axes.text(
                x,
                height,
                code,
                ha="left" if sign > 0 else "right",
                va="center",
                fontsize=8.5,
                color="white" if dark else "black",
                bbox={"boxstyle": "round,pad=0.22", "facecolor": BRONCHI[code].colour, "linewidth": 0},
            )


def _scale_bar(axes: Axes, height: float) -> None:
    middle = np.mean(axes.get_xlim())
    axes.plot([middle - 10, middle + 10], [height, height], color=FAINT, linewidth=1.5)
    axes.annotate("20 mm", (middle, height), (0, -10), textcoords="offset points", ha="center", fontsize=8, color=FAINT)
