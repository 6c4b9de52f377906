"""Fills an HTML template. Everything is escaped, and pictures are embedded, so a page is one safe file."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from airwaytree.storage import replacing


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _environment().get_template(template).render(**values)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(embedded=_embedded, shown=_shown, percent=_percent, figures=_figures, p_value=_p_value)
    return environment


def _embedded(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=180, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _shown(value: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.{digits}f}"


def _percent(share: float | None) -> str:
    """Rounding never makes a share look certain."""
    return "\N{EN DASH}" if share is None else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _figures(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
