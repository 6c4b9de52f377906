"""Pictures, and self-contained HTML pages."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airwaytree.planning import Route
    from airwaytree.study.analysis import Analysis


def write_report(path: str | Path, analysis: "Analysis", case: str = "", lung_volume_mm3: float | None = None) -> None:
    """One self-contained HTML page. `case` is its title; with a lung volume it gives the airway-to-lung ratio."""
    from airwaytree.report.case_page import write_case_page  # Matplotlib is slow to import

    write_case_page(Path(path), analysis, case, lung_volume_mm3)


def write_route_page(path: str | Path, analysis: "Analysis", route: "Route", case: str = "") -> None:
    """One self-contained HTML page about a route. It has CT slices if the analysis has a CT. `case` is its title."""
    from airwaytree.report import route_page

    route_page.write_route_page(Path(path), analysis, route, case)
