"""What made a result: the version, the settings, the atlas and the model."""

from dataclasses import fields
from typing import Any

from airwaytree import __version__
from airwaytree.labeling import bundled_atlas
from airwaytree.study.analysis import Analysis
from airwaytree.study.digests import digest


def provenance(analysis: Analysis) -> dict[str, Any]:
    settings = analysis.settings
    plain = {f.name: getattr(settings, f.name) for f in fields(settings) if f.name not in ("atlas", "model")}
    return {
        "version": __version__,
        "settings": plain | {"root": None if settings.root is None else [float(value) for value in settings.root]},
        "atlas": _identify(settings.atlas or bundled_atlas(), bundled=settings.atlas is None),
        "model": _identify(analysis.model, bundled=settings.model is None),
    }


def _identify(thing: Any, bundled: bool) -> str:
    return f"{'bundled' if bundled else 'custom'}-{digest(thing)[:12]}"
