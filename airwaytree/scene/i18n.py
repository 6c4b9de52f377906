"""Slicer's translation function, which only the application has."""

import sys
from contextlib import suppress

tr = str
if "slicer" in sys.modules:  # a worker process has no use for Slicer, whose import would double its start-up
    with suppress(ImportError):
        from slicer.i18n import tr  # type: ignore[no-redef]

__all__ = ["tr"]
