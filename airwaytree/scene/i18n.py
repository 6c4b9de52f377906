"""Slicer's translation function, which only the application has."""

try:
    from slicer.i18n import tr
except ImportError:
    tr = str

__all__ = ["tr"]
