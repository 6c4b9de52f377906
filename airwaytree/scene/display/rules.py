"""What AirwayTreeHMM puts in the scene."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from airwaytree.rules import RuleModel
from airwaytree.rules.model import ANGLES
from airwaytree.scene.case import SceneCase
from airwaytree.scene.display import nodes
from airwaytree.scene.display.tables import angle_titles, update_reading_table
from airwaytree.scene.display.tubes import OKABE_ITO, RULE_COLOURINGS, draw_tubes
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis

BIN_DEG = 5
SMOOTHING_DEG = 5.0  # about what Silverman's rule gives for a hundred forks whose angles spread by 15 degrees


def draw_rules(case: SceneCase, analysis: Analysis) -> None:
    draw_tubes(case, "rules", _("rules"), analysis, RULE_COLOURINGS)
    _draw_bifurcations(case, analysis)
    _table(case, "branches", _("branch table"), analysis.branch_table())
    _table(case, "bifurcations", _("bifurcation table"), analysis.bifurcation_table())
    _table(case, "rules", _("rule table"), analysis.model.rule_table())
    _table(case, "transitions", _("transition table"), analysis.model.transition_table())
    _plot_angles(case, analysis)
    _plot_bic(case, analysis.model)
    update_reading_table(case)


def _draw_bifurcations(case: SceneCase, analysis: Analysis) -> None:
    is_new = "markups" not in case.results("rules")
    node = case.result("rules.markups", nodes.POINT_LIST, _("bifurcations"))
    descriptions = [
        ", ".join([f"rule {rule}"] * (rule >= 0) + [f"{n} {a:.0f}" for n, a in zip(ANGLES, row, strict=True) if a >= 0])
        for rule, row in zip(analysis.rules.rules.tolist(), analysis.bifurcations.angles.tolist(), strict=True)
    ]
    nodes.fill_points(node, analysis.bifurcations.positions, list(map(str, range(len(descriptions)))), descriptions)
    if is_new:
        display = node.GetDisplayNode()
        display.SetPointLabelsVisibility(False)
        display.SetSelectedColor(0.1, 0.1, 0.1)
        display.SetGlyphScale(0.7)
        nodes.show_through_tubes(display)


def _table(case: SceneCase, role: str, title: str, content: Mapping[str, Any]) -> Any:
    node = case.result(f"rules.{role}", "vtkMRMLTableNode", title)
    nodes.fill_table(node, content)
    return node


def _plot_angles(case: SceneCase, analysis: Analysis) -> None:
    edges = np.arange(0, 180 + BIN_DEG, BIN_DEG)
    counts = [np.histogram(column[np.isfinite(column)], edges)[0].tolist() for column in analysis.bifurcations.angles.T]
    content = {"angle_deg": (edges[:-1] + BIN_DEG / 2).tolist(), **dict(zip(ANGLES, counts, strict=True))}
    _table(case, "angle_counts", _("angle counts"), content)
    degrees = np.arange(0.0, np.nanmax(analysis.bifurcations.angles, initial=90) + 2 * SMOOTHING_DEG)
    bells = np.exp(-0.5 * ((analysis.bifurcations.angles[..., None] - degrees) / SMOOTHING_DEG) ** 2)
    curves = np.nansum(bells, axis=0) * BIN_DEG / (SMOOTHING_DEG * np.sqrt(2 * np.pi))
    content = {"angle_deg": degrees.tolist(), **dict(zip(ANGLES, curves.round(2).tolist(), strict=True))}
    table = _table(case, "angle_curves", _("smoothed angle counts"), content)
    series = [case.result(f"rules.{angle}_series", "vtkMRMLPlotSeriesNode", angle) for angle in ANGLES]
    for one, (angle, title), rgb in zip(series, angle_titles().items(), OKABE_ITO, strict=False):
        one.SetName(f"{title} ({angle})")  # which is what the legend shows
        nodes.fill_series(one, table, "angle_deg", angle, rgb)
    chart = case.result("rules.angle_plot", "vtkMRMLPlotChartNode", _("angle plot"))
    nodes.fill_chart(chart, series, _("Bifurcation angles"), _("Angle (°)"), _("Bifurcations in 5°, smoothed"))


def _plot_bic(case: SceneCase, model: RuleModel) -> None:
    """The curve that chose the model's number of rules, where its file records one."""
    try:
        curve = sorted((int(rules), float(bic)) for rules, bic in model.provenance.get("bic", {}).items())
    except (AttributeError, TypeError, ValueError):  # provenance is free-form, so this is somebody else's "bic"
        curve = []
    if not curve:
        case.remove_results("rules.bic")
        return
    table = _table(
        case, "bic_values", _("BIC values"), dict(zip(("rules", "bic"), zip(*curve, strict=True), strict=True))
    )
    series = case.result("rules.bic_series", "vtkMRMLPlotSeriesNode", "BIC")
    nodes.fill_series(series, table, "rules", "bic", OKABE_ITO[0])
    chart = case.result("rules.bic_plot", "vtkMRMLPlotChartNode", _("BIC plot"))
    nodes.fill_chart(chart, [series], _("Held-out BIC (lower is better)"), _("Rules"), "BIC")
