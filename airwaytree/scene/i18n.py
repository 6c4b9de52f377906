"""Slicer's translation functions, which only the application has."""

import sys
from contextlib import suppress

tr = str


def translate(_context: str, text: str) -> str:
    return text


if "slicer" in sys.modules:  # a worker process has no use for Slicer, whose import would double its start-up
    with suppress(ImportError):
        from slicer.i18n import tr, translate  # type: ignore[no-redef]

__all__ = ["tr", "translate"]
