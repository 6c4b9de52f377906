"""The tree laid flat: branching order across, distance along the airways down."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from airwaytree.arrays import Floats
from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.report.picture import INK, branch_colours
from airwaytree.study.analysis import Analysis
from airwaytree.study.segmentation import VALUES, territories
from airwaytree.tree import Tree


def dendrogram_figure(analysis: Analysis) -> Figure:
    tree, codes, colours = analysis.tree, territories(analysis), branch_colours(analysis)
    across, depths = _positions(tree, codes), tree.sum_from_root(tree.lengths)
    tops, forks = depths - tree.lengths, across[tree.parents.clip(min=0)]
    elbows = np.array([[forks, tops], [across, tops], [across, depths]]).transpose(2, 0, 1)
    widths = 0.3 + 0.22 * np.nan_to_num(analysis.branches.diameters, nan=2).clip(0, 18)

    figure = Figure(figsize=(11, 4))
    figure.subplots_adjust(0.06, 0.16, 1, 0.98)
    axes = figure.subplots()
    axes.add_collection(LineCollection(list(elbows), colors=0.88 * colours, linewidths=widths))
    axes.set(
        xlim=(-1.5, across.max() + 1.5), ylim=(depths.max() * 1.02 + 1, 0), ylabel="Distance along the airways (mm)"
    )
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    tips = np.flatnonzero(tree.child_counts == 0)
    segments = dict.fromkeys(c for tip in tips if (c := codes[tip]) and BRONCHI[c].level in ("segment", "variant"))
    middles = [np.median([across[tip] for tip in tips if codes[tip] == code]) for code in segments]
    axes.set_xticks(middles, list(segments), rotation=90, fontsize=9, color=INK)
    for name in ("RMB", "LMB", "BI", "RUL", "RML", "RLL", "LUL", "LLL"):
        if name in analysis.naming.names:
            branch = analysis.naming.names.index(name)
            place = across[branch], tops[branch]
            axes.annotate(name, place, (0, 4), textcoords="offset points", ha="center", fontsize=8, color=INK)
    return figure


def _positions(tree: Tree, codes: list[str | None]) -> Floats:
    """Tips stand in the nomenclature's order as far as the tree allows, and a parent midway between its children."""
    ranks = np.array([VALUES.get(code or "", 0) for code in codes], dtype=float)
    order = tree.sum_over_subtrees(ranks) / tree.sum_over_subtrees((ranks > 0).astype(float)).clip(min=1)
    across, tips, waiting = np.zeros(len(tree)), 0, [0]
    while waiting:
        branch = waiting.pop()
        waiting += sorted(tree.children[branch], key=lambda child: -order[child])
        across[branch] = tips
        tips += not tree.children[branch]
    for branch in np.flatnonzero(tree.child_counts)[::-1]:
        across[branch] = (across[tree.children[branch]].min() + across[tree.children[branch]].max()) / 2
    return across
