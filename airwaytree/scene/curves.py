"""Curves on request: a bronchus's centerline, and the route to a target. They follow later corrections."""

import json
from typing import Any

import numpy as np

from airwaytree.arrays import Vectors
from airwaytree.errors import InputError
from airwaytree.scene import markups
from airwaytree.scene.branches import Branch, index_of, whole_bronchus
from airwaytree.scene.case import SceneCase
from airwaytree.scene.i18n import tr as _
from airwaytree.study import Analysis, Route, find_route

ROUTE_SUMMARY = "AirwayTree.RouteSummary"  # a curve's description is lost when a scene is saved and loaded
_SUBJECT = "AirwayTree.CurveOf"  # as JSON: a bronchus's name, a branch's number, or a target's RAS point


def draw_centerline(case: SceneCase, analysis: Analysis, branch: Branch) -> Any:
    tree, names = analysis.tree, analysis.naming.names
    parts = whole_bronchus(analysis, index_of(analysis, branch))
    name, number = names[parts[0]], int(tree.ids[parts[0]])
    by_name = name is not None and names.count(name) == len(parts)  # a name on two stems would not say which
    title = str(name) if by_name else _("branch {number}").format(number=number)
    points = np.vstack([tree.points[tree.span(part)] for part in parts])
    subject = name if by_name else number
    return _draw(case, f"curve.{subject}", title, subject, points)


def draw_route(case: SceneCase, analysis: Analysis, target: Any) -> tuple[Any, Route]:
    route = find_route(analysis, target)
    if len(route.points) < 2:
        raise InputError(_("The target is nearest to the very top of the trachea, so there is no route."))
    curve = _draw(case, "route", _("route"), route.target.tolist(), route.points)
    curve.SetDescription("\n".join(route.summary()))
    curve.SetAttribute(ROUTE_SUMMARY, curve.GetDescription())
    return curve, route


def update_curves(case: SceneCase, analysis: Analysis, is_new_tree: bool) -> None:
    """A curve whose bronchus has gone goes too. So does one known by its number, which a new tree does not keep."""
    for role, curve in case.results("names").items():
        if not curve.GetAttribute(_SUBJECT):
            continue
        subject = json.loads(curve.GetAttribute(_SUBJECT))
        try:
            if role == "route":
                current = draw_route(case, analysis, subject)[0]
            else:
                current = None if is_new_tree and isinstance(subject, int) else draw_centerline(case, analysis, subject)
        except InputError:
            current = None
        if current is not curve:
            case.remove(curve)


def _draw(case: SceneCase, role: str, title: str, subject: Any, points: Vectors) -> Any:
    curve = case.result(f"names.{role}", markups.CURVE, title)
    curve.SetAttribute(_SUBJECT, json.dumps(subject))
    markups.fill_curve(curve, points)
    return curve
