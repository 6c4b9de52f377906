"""Builds an atlas from labelled trees, or adds them to an existing one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from airwaytree.arrays import Floats, Vectors
from airwaytree.errors import InputError
from airwaytree.labeling.atlas import Atlas
from airwaytree.labeling.building.atlas_trees import default_shapes, paper_shapes
from airwaytree.labeling.building.population import MIN_GROUP, drawn_like
from airwaytree.labeling.building.restoring import restored
from airwaytree.labeling.building.teaching import STEPS, Progress, Teacher
from airwaytree.labeling.labelled import LabelledTree
from airwaytree.labeling.networks.examples import Example
from airwaytree.labeling.networks.pose import mean_landmarks, true_placement
from airwaytree.labeling.territories import CODES, NUMBER, SEGMENT_NUMBERS, SEGMENT_OF, WITHIN

MIN_SEGMENTS = 6  # in a tree, to place it in atlas space
# From left to right, back to front, and bottom to top.
_IN_ORDER = ((["LMB"], ["RMB"]), (["RB6", "LB6"], ["RML", "Lingula"]), (["RBT", "LBT"], ["RUL", "LUD"]))

Shapes = dict[str, dict[str, Floats]]


def build_atlas(
    trees: Sequence[LabelledTree],
    base: Atlas | None = None,
    population: bool = False,
    description: str = "",
    seed: int = 0,
    steps: int = STEPS,
    progress: Progress = lambda *_: None,
) -> Atlas:
    """An atlas of `trees`, together with all that `base` has learned if one is given.

    With `population`, it holds trees drawn from their statistics in place of their own.
    """
    subjects = np.array([tree.person for tree in trees])
    _check(trees, len(set(subjects)), base, population)
    rng = np.random.default_rng(seed)
    complete = [restored(tree) for tree in trees]
    landmarks = base.landmarks if base else mean_landmarks([Example.of(tree) for tree in complete])
    as_given, as_restored = _placed(trees, landmarks), _placed(complete, landmarks)
    drawing = rng if population else None
    shapes = {
        "default": _gathered(map(default_shapes, as_restored), subjects, drawing),
        "paper": _gathered(map(paper_shapes, complete), subjects, drawing),
    }
    seen = frozenset(tree.digest for tree in trees)
    provenance = {
        "description": description,
        "trees": len(trees),
        "subjects": len(set(subjects)),
        "population": population,
    }
    # Both forms are taught, as users bring trees with and without their short central bronchi.
    teacher = Teacher(as_given + as_restored, np.tile(subjects, 2), rng, progress)
    if base is None:
        return Atlas(shapes, landmarks, *teacher.from_scratch(steps), seen, provenance)

    known = {tree.person for tree in trees if tree.digest in base.seen}  # given again, perhaps with better labels
    provenance = {
        "description": description or base.provenance.get("description", ""),
        "trees": sum(tree.digest not in base.seen for tree in trees) + base.provenance["trees"],
        "subjects": len(set(subjects) - known) + base.provenance["subjects"],
        "population": population and bool(base.provenance.get("population")),
        "extended": True,
    }
    adapted = teacher.adapt(base, steps)
    return replace(adapted, shapes=_joined(base.shapes, shapes), seen=seen | base.seen, provenance=provenance)


def _check(trees: Sequence[LabelledTree], subjects: int, base: Atlas | None, population: bool) -> None:
    found: set[int] = set()
    for number, tree in enumerate(trees, start=1):
        segments = set(SEGMENT_OF[tree.territories[tree.plausible]].tolist()) - {-1}
        found |= segments
        if len(segments) < MIN_SEGMENTS:
            raise InputError(
                f"{tree.subject or f'Tree {number}'} has {len(segments)} labelled segments, and an atlas needs "
                f'{MIN_SEGMENTS} in each tree. Give its branches a "segment", or leave it out.'
            )
        if _is_mirrored(tree):
            raise InputError(
                f"{tree.subject or f'Tree {number}'} is mirrored or turned over against its names, and would teach "
                "the atlas that. Correct its orientation, or leave it out."
            )
    needed = MIN_GROUP if population or base is None else 1
    if subjects < needed:
        raise InputError(
            f"Such an atlas needs at least {needed} subjects, not {subjects}. Give more trees, or add these to an "
            "existing atlas without asking for the population form."
        )
    if population and base and not base.provenance.get("population"):
        raise InputError(
            "The base atlas holds individuals' trees. Build the population form from the trees themselves."
        )
    if base is None and (missing := [CODES[segment] for segment in SEGMENT_NUMBERS if segment not in found]):
        raise InputError(f"No tree has {', '.join(missing)}. Give trees that do, or add these to an existing atlas.")


def _is_mirrored(labelled: LabelledTree) -> bool:
    """Whether, along any axis, territories lie in the wrong order."""
    for axis, (low, high) in enumerate(_IN_ORDER):
        below, above = (
            WITHIN[labelled.territories][:, [NUMBER[code] for code in side]].any(axis=1) for side in (low, high)
        )
        if (
            below.any()
            and above.any()
            and labelled.tree.ends[below, axis].mean() > labelled.tree.ends[above, axis].mean()
        ):
            return True
    return False


def _placed(trees: Sequence[LabelledTree], landmarks: Vectors) -> list[Example]:
    examples = [Example.of(tree) for tree in trees]
    placements = [true_placement(example, landmarks) for example in examples]
    return [
        example.moved(placement.matrix, placement.shift)
        for example, placement in zip(examples, placements, strict=True)
    ]


def _gathered(
    per_tree: Iterable[dict[str, Floats]], subjects: np.ndarray, rng: np.random.Generator | None
) -> dict[str, Floats]:
    """Per step, the trees that have all its parts; or, given `rng`, trees drawn from their statistics."""
    trees = list(per_tree)
    gathered = {}
    for whole in sorted(set().union(*trees)):
        shapes = np.array([tree[whole] for tree in trees if whole in tree])
        if rng:
            shapes = drawn_like(shapes, subjects[[whole in tree for tree in trees]], rng)
        if len(shapes):
            gathered[whole] = shapes
    return gathered


def _joined(old: Shapes, new: Shapes) -> Shapes:
    return {
        method: {
            whole: np.concatenate([shapes[whole] for shapes in (old[method], new[method]) if whole in shapes])
            for whole in old[method] | new[method]
        }
        for method in old
    }
