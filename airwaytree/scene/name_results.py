"""What AirwayAtlasLabeling puts in the scene."""

from typing import Any

import numpy as np

from airwaytree.arrays import listed
from airwaytree.labeling.nomenclature import BRONCHI, describe
from airwaytree.scene import markups, tables
from airwaytree.scene.branches import is_doubtful, stems
from airwaytree.scene.case import SceneCase
from airwaytree.scene.colourings import NAME_COLOURINGS
from airwaytree.scene.i18n import tr as _
from airwaytree.scene.label_places import TEXT_SCALE, spread_out
from airwaytree.scene.named_segments import draw_named_segments
from airwaytree.scene.tubes import draw_tubes
from airwaytree.study import Analysis

SUBSEGMENT_LABELS = "AirwayTree.SubsegmentLabels"


def draw_names(case: SceneCase, analysis: Analysis) -> None:
    draw_tubes(case, "names", _("bronchi"), analysis, NAME_COLOURINGS)
    _draw_labels(case, analysis)
    tables.fill_table(case.result("names.table", "vtkMRMLTableNode", _("name table")), review_table(analysis))
    pattern = [analysis.naming.withheld] if analysis.naming.withheld else analysis.naming.pattern
    case.result("names.pattern", "vtkMRMLTextNode", _("branching pattern")).SetText("\n".join(pattern))
    draw_named_segments(case, analysis)


def review_table(analysis: Analysis) -> dict[str, list[Any]]:
    """A row a named bronchus: the doubtful ones first, least sure on top, and then the rest in anatomical order."""
    naming = analysis.naming
    rows = sorted(
        stems(analysis), key=lambda b: float(naming.confidence[b].round(2)) if is_doubtful(analysis, b) else 1
    )
    return {
        "name": [naming.names[b] for b in rows],
        "full_name": [BRONCHI[str(naming.names[b])].full_name for b in rows],
        "confidence": listed(naming.confidence[rows]),
        "status": ["pinned" if naming.pinned[b] else "doubtful" if is_doubtful(analysis, b) else "" for b in rows],
        "runner_up": [naming.runners_up[b] for b in rows],
        "diameter_mm": listed(analysis.branches.diameters[rows]),
        "branch": analysis.tree.ids[rows].tolist(),
    }


def show_subsegment_labels(node: Any, shown: bool) -> None:
    node.SetAttribute(SUBSEGMENT_LABELS, "1" if shown else "")
    was_modifying = node.StartModify()
    for index in range(node.GetNumberOfControlPoints()):
        bronchus = BRONCHI.get(node.GetNthControlPointLabel(index))
        node.SetNthControlPointVisibility(index, shown or bronchus is None or bronchus.level != "subsegment")
    node.EndModify(was_modifying)


def _draw_labels(case: SceneCase, analysis: Analysis) -> None:
    is_new = "markups" not in case.results("names")
    node = case.result("names.markups", markups.POINT_LIST, _("names"))
    branches = stems(analysis)
    codes = [str(analysis.naming.names[branch]) for branch in branches]
    main = {branch: code for branch, code in zip(branches, codes, strict=True) if BRONCHI[code].level != "subsegment"}
    spread, middles = spread_out(analysis.tree, main), analysis.tree.points_at([0.5])[:, 0]
    places = np.array([spread.get(branch, middles[branch]) for branch in branches])
    was_modifying = node.StartModify()
    markups.fill_points(node, places, codes, list(map(describe, codes)))
    for index, branch in enumerate(branches):  # a point list has two colours: one for selected points, one for others
        node.SetNthControlPointSelected(index, not is_doubtful(analysis, branch))
    show_subsegment_labels(node, bool(node.GetAttribute(SUBSEGMENT_LABELS)))
    node.EndModify(was_modifying)
    if is_new:
        display = node.GetDisplayNode()
        display.SetSelectedColor(1.0, 1.0, 1.0)
        display.SetColor(1.0, 0.85, 0.1)
        display.SetGlyphScale(0.8)
        display.SetTextScale(TEXT_SCALE)
        display.GetTextProperty().SetBackgroundColor(0.1, 0.1, 0.1)
        display.GetTextProperty().SetBackgroundOpacity(0.6)
        markups.show_through_tubes(display)
