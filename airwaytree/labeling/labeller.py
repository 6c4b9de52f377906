"""Names the bronchi of one tree: orient it, move it into atlas space, label it, and describe the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.errors import InputError
from airwaytree.height import check_height
from airwaytree.labeling import learned, likeness, paper, patterns
from airwaytree.labeling.anatomy import Anatomy, describe_anatomy
from airwaytree.labeling.atlas import METHODS, Atlas, bundled_atlas
from airwaytree.labeling.confidence import confidences, doubtful
from airwaytree.labeling.features import most_central
from airwaytree.labeling.naming import SURE, Naming
from airwaytree.labeling.nomenclature import lineage, parse
from airwaytree.labeling.orientation import ORIENTATIONS, Placement, orient
from airwaytree.labeling.pins import (
    after_removal,
    consistent_pins,
    forbidden,
    parse_lobes,
    redirected,
    wrong_side_notes,
)
from airwaytree.labeling.shapes import straightened
from airwaytree.labeling.territories import NUMBER, WITHIN
from airwaytree.tree import Note, Tree

_PLAUSIBLE_SIZES = (0.65, 1.3)  # times the atlas's size; its own trees' standard deviation is 0.085
_SMALLEST_PERSON = 0.2  # a very preterm baby's trachea is about a quarter as long as an adult's
# Of `likeness.unlikeness`: what most healthy trees stay under, nearly all trees after simulated surgery, and all.
_TYPICAL, _UNUSUAL, _INHUMAN = 1.2, 1.45, 2.4
_UNUSUAL_DIVISION = 3.0  # times the usual distance from the atlas
_NOT_HUMAN = Note(
    "not-human",
    "No names were given: the tree branches unlike any person's in the atlas, and the names are for people. If it is a "
    "person's, check the voxel spacing, or pin any one name.",
)
_THINNEST_ROOT = 0.7  # of the widest branch; a main bronchus is about this much of its trachea


def name_bronchi(
    tree: Tree,
    atlas: Atlas | None = None,
    *,
    method: str = "default",
    pins: Mapping[int, str] | None = None,
    orientation: str = "header",
    height_cm: float | None = None,
    removed_lobes: str | Sequence[str] = (),
) -> Naming:
    """Names for every branch of a tree in RAS millimetres, or the reason why there are none.

    atlas: by default the bundled one.
    method: "default", which uses trained networks, or "paper" for the geodesic search of Feragen et al.
    pins: names that are to stay fixed, by branch index.
    orientation: "header" withholds names where the anatomy contradicts it; "anatomy" and "situs-inversus" overrule it.
    height_cm: the subject's, which only the paper's method uses.
    removed_lobes: such as ["RUL"], where surgery is known. Naming is meant to be safe without it.
    """
    check_options(method, orientation, height_cm)
    removed = parse_lobes(removed_lobes)
    if outside := [branch for branch in pins or {} if not 0 <= branch < len(tree)]:
        raise InputError(f"Branch {outside[0]} cannot be pinned: the tree's branches are 0 to {len(tree) - 1}.")
    atlas = atlas or bundled_atlas()
    given, notes = consistent_pins(tree, {int(branch): parse(code) for branch, code in (pins or {}).items()})
    central, index = central_tree(tree, list(given))
    pins = {int(index[branch]): code for branch, code in given.items()}
    header_known = all(note.flag not in ("orientation-missing", "geometry-missing") for note in tree.notes)
    sides_stated = bool(removed) or any(code not in ("Trachea", "TB") for code in pins.values())
    upright = _unnameable(tree, central) or orient(atlas.pose, central, orientation, header_known, sides_stated)
    if isinstance(upright, Note):
        return _withheld(tree, given, upright)

    placed = straightened(central, upright.placement.matrix, upright.placement.shift)
    seen = _probabilities(placed, atlas)
    allowed = after_removal(placed, removed)
    probabilities = learned.restricted(seen, allowed)
    marginals = learned.marginals(placed, learned.potentials(probabilities))
    ruled_out = forbidden(placed, pins)
    if method == "paper":
        scaled = replace(central, points=paper.height_scale(height_cm) * central.points @ upright.axes.T)
        pieces = paper.label_tree(scaled, atlas.shapes[method], ruled_out | ~allowed) | pins
    else:
        pinned = (
            learned.marginals(placed, learned.potentials(redirected(probabilities, ruled_out))) if pins else marginals
        )
        pieces = learned.label_tree(placed, pinned, 1e6 * ruled_out + 1e3 * ~allowed)
    anatomy = describe_anatomy(placed, pieces, pins, probabilities)
    if "Trachea" not in pins.values() and (reason := _thin_root(central, anatomy.names)):
        return _withheld(tree, given, reason)

    shapes = likeness.compared_shapes(placed, anatomy.territories)
    distances = likeness.distances_from_atlas(shapes, atlas.shapes["default"])
    unlike = likeness.unlikeness(placed, anatomy.territories, probabilities, distances)
    if not pins and _is_animal(placed, unlike, upright.placement):
        return _withheld(tree, given, _NOT_HUMAN)
    seen_lobes = [lobe for lobe in removed if _seen(placed, seen, lobe)]
    in_doubt = WITHIN[anatomy.territories][:, [NUMBER[lineage(lobe)[1]] for lobe in seen_lobes]].any(axis=1)
    trust = upright.trust * np.interp(unlike, [_UNUSUAL, _INHUMAN], [1, 0.5]) * np.where(in_doubt, 0.5, 1)
    naming = _described(anatomy, trust[:, None] * probabilities, marginals, pins, removed)
    notes += (*_unusual_notes(placed, distances, unlike), *map(_still_there_note, seen_lobes))
    notes += (*upright.notes, *_size_notes(upright.placement), *wrong_side_notes(pins, probabilities))
    return replace(_for_whole_tree(naming, tree, index), atlas_distances=distances, notes=notes, axes=upright.axes)


def check_options(method: str, orientation: str, height_cm: float | None) -> None:
    if method not in METHODS:
        raise InputError(f"There is no naming method {method!r}. The methods are: {', '.join(METHODS)}.")
    if orientation not in ORIENTATIONS:
        raise InputError(f"There is no orientation {orientation!r}. The choices are: {', '.join(ORIENTATIONS)}.")
    check_height(height_cm)


def _probabilities(placed: Tree, atlas: Atlas) -> Floats:
    """(B, territories) by the networks, or by a user's own case if the tree is very near one."""
    probabilities = learned.probabilities(atlas.evidence, atlas.temperature, placed)
    if not atlas.cases:
        return probabilities
    shapes = likeness.compared_shapes(placed, learned.best_labelling(placed, learned.potentials(probabilities)))
    case, distance = likeness.nearest_case(shapes, atlas.shapes["default"], atlas.cases)
    return likeness.following_case(placed, probabilities, atlas.cases["branches"][case], distance)


def _described(
    anatomy: Anatomy, probabilities: Floats, marginals: Floats, pins: Mapping[int, str], removed: Sequence[str]
) -> Naming:
    confidence = confidences(anatomy, probabilities, marginals, pins)
    variants = patterns.variant_bronchi(anatomy, pins)
    presence = patterns.presence(anatomy, variants, probabilities, removed)
    # A tracheal bronchus that is a whole lobar or segmental bronchus keeps that name.
    renamed = {b: code for b, code in variants.items() if code != "TB" or not anatomy.is_main_stem(b)} | dict(pins)
    stem_confidence = confidence.stem.copy()
    by_rule = list(renamed.keys() - pins.keys())
    stem_confidence[by_rule] = np.nan  # nothing is known of how often the rules for variant bronchi are right
    return Naming(
        names=[renamed.get(branch, name) for branch, name in enumerate(anatomy.names)],
        lobes=anatomy.lobes,
        segments=anatomy.segments,
        subsegments=anatomy.subsegments,
        confidence=confidence.territory,
        stem_confidence=stem_confidence,
        runners_up=confidence.runners_up,
        pinned=np.isin(np.arange(len(anatomy.tree)), list(pins)),
        presence=presence,
        variants=patterns.variants_found(anatomy, presence, confidence.stem),
        pattern=patterns.pattern(anatomy, variants, presence),
        doubtful=doubtful(anatomy, confidence),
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
        stem_confidence=np.full(len(tree), np.nan),
        runners_up=nothing.copy(),
        pinned=np.isin(np.arange(len(tree)), list(pins)),
        presence=dict.fromkeys(patterns.LISTED, patterns.NOT_ASSESSABLE),
        variants=dict.fromkeys(patterns.VARIANTS),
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
        stem_confidence=np.append(naming.stem_confidence, np.nan)[index],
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


def _is_animal(placed: Tree, unlikeness: float, placement: Placement) -> bool:
    """With an animal's size or way of branching, a tree must be that much nearer to the atlas to pass as a person's."""
    if placement.relative_size < _SMALLEST_PERSON:
        return unlikeness > _TYPICAL
    return unlikeness > _INHUMAN or (unlikeness > _UNUSUAL and likeness.is_monopodial(placed))


def _unusual_notes(placed: Tree, distances: Mapping[str, float], unlikeness: float) -> list[Note]:
    odd = [whole for whole, distance in distances.items() if distance > _UNUSUAL_DIVISION]
    if unlikeness <= _UNUSUAL and (not odd or len(placed) < likeness.DEEP):
        return []
    where = "The tree as a whole" if unlikeness > _UNUSUAL else f"The division of {', '.join(odd)}"
    message = f"{where} is far from every atlas tree: a variant, surgery, a fault in the mask, or wrong names."
    return [Note("unusual-anatomy", message)]


def _seen(placed: Tree, probabilities: Floats, lobe: str) -> bool:
    """Whether the networks are sure that some fork lies in a lobe."""
    return bool((probabilities[placed.child_counts > 0] @ WITHIN[:, NUMBER[lobe]] >= SURE).any())


def _still_there_note(lobe: str) -> Note:
    message = (
        f"{lobe} was stated to be removed, but it seems to be there. That lung's names follow the statement and are "
        "unsure. Check the lobe and its side."
    )
    return Note("removed-lobe-seen", message)
