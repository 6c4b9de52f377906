"""Names the bronchi of one tree: orient it, move it into atlas space, label it, and describe the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.errors import InputError
from airwaytree.height import check_height
from airwaytree.labeling import learned, paper, patterns
from airwaytree.labeling.anatomy import describe_anatomy
from airwaytree.labeling.atlas import METHODS, Atlas, bundled_atlas
from airwaytree.labeling.features import most_central
from airwaytree.labeling.naming import Naming
from airwaytree.labeling.nomenclature import lobe_of, parse
from airwaytree.labeling.orientation import ORIENTATIONS, Placement, orient
from airwaytree.labeling.pins import consistent_pins, forbidden, redirected, wrong_side_notes
from airwaytree.labeling.shapes import straightened
from airwaytree.labeling.territories import CODES
from airwaytree.tree import Note, Tree

_PLAUSIBLE_SIZES = (0.65, 1.3)  # times the atlas's size; its own trees' standard deviation is 0.085
_THINNEST_ROOT = 0.7  # of the widest branch; a main bronchus is about this much of its trachea


def name_bronchi(
    tree: Tree,
    atlas: Atlas | None = None,
    *,
    method: str = "default",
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
    pins, notes = consistent_pins(tree, {int(branch): parse(code) for branch, code in (pins or {}).items()})
    central, index = central_tree(tree, list(pins))
    central_pins = {int(index[branch]): code for branch, code in pins.items()}
    header_known = all(note.flag not in ("orientation-missing", "geometry-missing") for note in tree.notes)
    found = _unnameable(tree, central) or orient(atlas.pose, central, orientation, header_known)
    if isinstance(found, Note):
        return _withheld(tree, pins, found)

    axes, placement = found.axes, found.placement
    placed = straightened(central, placement.matrix, placement.shift)
    probabilities = learned.probabilities(atlas.evidence, atlas.temperature, placed)
    ruled_out = forbidden(central, central_pins)
    if method == "paper":
        scaled = replace(central, points=paper.height_scale(height_cm) * central.points @ axes.T)
        pieces = paper.label_tree(scaled, atlas.shapes[method], ruled_out) | central_pins
    else:
        pieces = learned.label_tree(placed, redirected(probabilities, ruled_out), atlas.shapes[method], ruled_out)
    naming = _describe(placed, pieces, central_pins, probabilities, found.trust)
    if "Trachea" not in pins.values() and (reason := _thin_root(central, naming.names)):
        return _withheld(tree, pins, reason)
    notes += (*found.notes, *_size_notes(placement), *wrong_side_notes(central_pins, probabilities))
    return replace(_for_whole_tree(naming, tree, index), notes=notes, axes=axes)


def check_options(method: str, orientation: str, height_cm: float | None) -> None:
    if method not in METHODS:
        raise InputError(f"There is no naming method {method!r}. The methods are: {', '.join(METHODS)}.")
    if orientation not in ORIENTATIONS:
        raise InputError(f"There is no orientation {orientation!r}. The choices are: {', '.join(ORIENTATIONS)}.")
    check_height(height_cm)


def _describe(tree: Tree, pieces: dict[int, str], pins: dict[int, str], probabilities: Floats, trust: float) -> Naming:
    anatomy = describe_anatomy(tree, pieces, pins, probabilities)
    confidence, runners_up = learned.confidences(anatomy, trust * probabilities, pins)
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
        pinned=np.isin(np.arange(len(tree)), list(pins)),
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


def central_tree(tree: Tree, pinned: Sequence[int]) -> tuple[Tree, Indices]:
    """What the labeller works on: the most central branches, without leaks or only children, and every pinned one.

    Also returns each branch's index in it, or -1.
    """
    needed = tree.sum_over_subtrees(np.isin(np.arange(len(tree)), [0, *pinned]))
    sound, index = tree.simplified(needed | ~tree.leaked)
    needed = np.isin(np.arange(len(sound)), index[needed])
    keep = most_central(
        sound.parents, sound.sum_over_subtrees(sound.lengths), sound.generations, learned.CENTRAL_BRANCHES
    )
    keep[1:] |= needed[sound.parents[1:]]
    central, central_index = sound.simplified(keep)
    return central, np.append(central_index, -1)[index]


def _for_whole_tree(naming: Naming, tree: Tree, index: Indices) -> Naming:
    """Branches outside the central tree lie in their nearest ancestor's segment, and those in a leak in none."""
    source = index.copy()
    for level in tree.levels[1:]:
        outside = level[index[level] < 0]
        source[outside] = np.where(tree.leaked[outside], -1, source[tree.parents[outside]])
    in_segment = np.array([segment is not None for segment in naming.segments] + [False])
    judged = np.where((index >= 0) | in_segment[source], source, -1)

    def spread(values: list[str | None], rows: Indices) -> list[str | None]:
        return np.array([*values, None], dtype=object)[rows].tolist()

    return replace(
        naming,
        names=spread(naming.names, index),
        lobes=spread(naming.lobes, source),
        segments=spread(naming.segments, source),
        subsegments=spread(naming.subsegments, source),
        confidence=np.append(naming.confidence, np.nan)[judged],
        runners_up=spread(naming.runners_up, judged),
        pinned=np.append(naming.pinned, False)[index],
    )


def _unnameable(tree: Tree, central: Tree) -> Note | None:
    """Why this tree cannot be named at all, if it cannot."""
    if tree.lengths[tree.leaked].sum() > 0.5 * tree.lengths.sum():
        message = (
            "most of the mask has leaked out of the airway, or its root is not in the trachea. Correct that first."
        )
        return Note("mostly-leaked", f"No names were given: {message}")
    if len(central) == 1:
        return Note("no-fork", "No names were given: the tree has no fork to go by.")
    return None


def _thin_root(central: Tree, names: list[str | None]) -> Note | None:
    """Where a mask has no trachea, a small bronchus may be taken for it. Only its calibre gives that away."""
    entry = np.array(names) == "Trachea"
    entry[0] = True
    widest = central.mean_radii.max()  # NaN, and so no verdict, if unknown
    if np.median(central.radii[entry[central.point_branches]]) < _THINNEST_ROOT * widest:  # spares a stenosis
        message = (
            "No names were given: the tree starts in a thin branch, so probably not in the trachea. If the mask is "
            "cropped, give the root. If it is the trachea, pin that name to it."
        )
        return Note("thin-root", message)
    return None


def _size_notes(placement: Placement) -> list[Note]:
    if _PLAUSIBLE_SIZES[0] <= placement.relative_size <= _PLAUSIBLE_SIZES[1]:
        return []
    message = (
        f"The tree is {placement.relative_size:.2g} times the size of the atlas's, which is implausible for an adult. "
        "Names do not depend on size, but lengths and diameters do: check the voxel spacing."
    )
    return [Note("implausible-size", message)]
