"""Names the bronchi of one tree: orient, align, weigh the evidence, search, describe."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from airwaytree.arrays import Floats
from airwaytree.errors import InputError
from airwaytree.height import check_height
from airwaytree.labeling.atlas import Atlas, bundled_atlas
from airwaytree.labeling.core import core_of, for_whole_tree
from airwaytree.labeling.describing import patterns
from airwaytree.labeling.describing.anatomy import describe_anatomy
from airwaytree.labeling.describing.confidence import confidences
from airwaytree.labeling.doubts import size_notes, thin_root, unfit, wrong_side_notes
from airwaytree.labeling.methods import METHODS, Method, paper_scale
from airwaytree.labeling.naming import Naming
from airwaytree.labeling.networks import evidence
from airwaytree.labeling.nomenclature import lobe_of, parse
from airwaytree.labeling.orientation import ORIENTATIONS, orient
from airwaytree.labeling.pins import consistent_pins, forbidden, redirected
from airwaytree.labeling.search import search
from airwaytree.labeling.sketch import Sketch
from airwaytree.labeling.territories import CODES
from airwaytree.tree import Note, Tree

_FORBIDDEN = -1e6


def name_bronchi(
    tree: Tree,
    atlas: Atlas | None = None,
    *,
    method: str | Method = "default",
    pins: Mapping[int, str] | None = None,
    orientation: str = "header",
    height_cm: float | None = None,
) -> Naming:
    """Names for every branch, or the reason why there are none.

    `pins` maps branch indices to names that are to stay fixed. Only the paper's method uses `height_cm`.
    """
    check_options(method, orientation, height_cm)
    if outside := [branch for branch in pins or {} if not 0 <= branch < len(tree)]:
        raise InputError(f"Branch {outside[0]} cannot be pinned: the tree's branches are 0 to {len(tree) - 1}.")
    atlas = atlas or bundled_atlas()
    method = METHODS[method] if isinstance(method, str) else method
    pins, notes = consistent_pins(tree, {int(branch): parse(code) for branch, code in (pins or {}).items()})
    core, index = core_of(tree, list(pins))
    core_pins = {int(index[branch]): code for branch, code in pins.items()}
    header_known = all(note.flag not in ("orientation-missing", "geometry-missing") for note in tree.notes)
    found = unfit(tree, core) or orient(atlas.pose, Sketch.of(core), orientation, header_known)
    if isinstance(found, Note):
        return _withheld(tree, pins, found)

    axes, placement = found.axes, found.placement
    sketch = Sketch.of(core).moved(placement.matrix, placement.shift)
    probabilities = evidence.probabilities(atlas.evidence, atlas.temperature, sketch)
    ruled_out = forbidden(core, core_pins)
    gains = method.evidence_weight * evidence.log_gains(redirected(probabilities, ruled_out)) + _FORBIDDEN * ruled_out
    searched = (
        sketch.to_tree() if method.aligned else replace(core, points=paper_scale(height_cm) * core.points @ axes.T)
    )
    pieces = search(searched, gains, atlas.shapes[method.name], method)
    naming = _describe(sketch, pieces, core_pins, probabilities, found.trust)
    if "Trachea" not in pins.values() and (reason := thin_root(core, naming.names)):
        return _withheld(tree, pins, reason)
    notes += (*found.notes, *size_notes(placement), *wrong_side_notes(core_pins, probabilities))
    return replace(for_whole_tree(naming, tree, index), notes=notes)


def check_options(method: str | Method, orientation: str, height_cm: float | None) -> None:
    if isinstance(method, str) and method not in METHODS:
        raise InputError(f"There is no naming method {method!r}. The methods are: {', '.join(METHODS)}.")
    if orientation not in ORIENTATIONS:
        raise InputError(f"There is no orientation {orientation!r}. The choices are: {', '.join(ORIENTATIONS)}.")
    check_height(height_cm)


def _describe(
    sketch: Sketch, pieces: dict[int, str], pins: dict[int, str], probabilities: Floats, trust: float
) -> Naming:
    anatomy = describe_anatomy(sketch, pieces, pins, probabilities)
    confidence, runners_up = confidences(anatomy, trust * probabilities, pins)
    variants = patterns.variant_bronchi(anatomy, pins)
    presence = patterns.presence(anatomy, variants)
    # A tracheal bronchus that is a whole lobar or segmental bronchus keeps that name.
    renamed = {b: code for b, code in variants.items() if code != "TB" or not anatomy.is_main_stem(b)} | pins
    return Naming(
        names=[renamed.get(branch, name) for branch, name in enumerate(anatomy.names)],
        lobes=[lobe_of(CODES[territory]) for territory in anatomy.territories],
        segments=anatomy.segments,
        subsegments=anatomy.subsegments,
        confidence=confidence,
        runners_up=runners_up,
        pinned=np.isin(np.arange(len(sketch)), list(pins)),
        presence=presence,
        pattern=patterns.pattern(anatomy, variants, presence),
    )


def _withheld(tree: Tree, pins: dict[int, str], reason: Note) -> Naming:
    """No names but the user's own."""
    nothing: list[str | None] = [None] * len(tree)
    return Naming(
        names=[pins.get(branch) for branch in range(len(tree))],
        lobes=nothing.copy(),
        segments=nothing.copy(),
        subsegments=nothing.copy(),
        confidence=np.full(len(tree), np.nan),
        runners_up=nothing.copy(),
        pinned=np.isin(np.arange(len(tree)), list(pins)),
        presence=dict.fromkeys(patterns.LISTED, patterns.NOT_ASSESSABLE),
        withheld=reason.message,
        notes=(reason,),
    )
