"""Pictures, and self-contained HTML pages."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airwaytree.study.analysis import Analysis


def write_report(path: str | Path, analysis: "Analysis", case: str = "", lung_volume_mm3: float | None = None) -> None:
    """One self-contained HTML page. `case` is its title; with a lung volume it gives the airway-to-lung ratio."""
    from airwaytree.report.case_page import write_case_page  # Matplotlib is slow to import

    write_case_page(Path(path), analysis, case, lung_volume_mm3)
