"""One case's report."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_hex

from airwaytree.labeling.naming import SURE
from airwaytree.labeling.nomenclature import BRONCHI
from airwaytree.report.calibre import profiles_figure, walls_figure
from airwaytree.report.dendrogram import dendrogram_figure
from airwaytree.report.pages import write_page
from airwaytree.report.picture import tree_figure
from airwaytree.storage import as_rows
from airwaytree.study.analysis import Analysis, ratios_of
from airwaytree.study.checks import ROUTINE, things_to_check
from airwaytree.study.segmentation import LEAK_RGB
from airwaytree.study.summary import NOT_NAMED, bronchus_rows, case_row
from airwaytree.study.tidy import share_columns


def write_case_page(path: Path, analysis: Analysis, case: str, lung_volume_mm3: float | None) -> None:
    row = case_row(analysis, lung_volume_mm3)
    bronchi = [bronchus for bronchus in bronchus_rows(analysis) if bronchus["presence"] != NOT_NAMED]
    write_page(
        path,
        "case.html",
        case=case or (analysis.extraction.mask.source if analysis.extraction else ""),
        row=row,
        ratios=ratios_of(analysis, lung_volume_mm3),
        stenoses=analysis.stenoses,
        profiles=profiles_figure(analysis) if analysis.stenoses else None,
        walls=analysis.walls,
        walls_picture=walls_figure(analysis) if np.isfinite(analysis.walls.thicknesses).any() else None,
        with_lumen=[bronchus for bronchus in bronchi if bronchus["lumen_area_mm2"]],
        checks=[note for note in things_to_check(analysis, lung_volume_mm3) if note.flag != "stenosis"],
        repairs=[note.message for note in analysis.notes if note.flag in ROUTINE],
        withheld=analysis.naming.withheld,
        picture=tree_figure(analysis),
        leak_colour=to_hex(LEAK_RGB) if analysis.tree.leaked.any() else None,
        dendrogram=dendrogram_figure(analysis),
        central=[b for b in bronchi if b["level"] in ("central", "lobe", "trunk") and b["stems"]],
        segments=[b for b in bronchi if b["level"] == "segment" or (b["level"] == "variant" and b["stems"])],
        territories=analysis.lung_segments and as_rows(analysis.lung_segments.table()),
        table=BRONCHI,
        sure=SURE,
        pattern=analysis.naming.pattern,
        model=analysis.model,
        shares=list(share_columns(analysis.rules.central.shares, len(analysis.model)).values()),
        typicality=analysis.rules.typicality,
        corrections=len(analysis.corrections),
    )
