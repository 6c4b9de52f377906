"""Trees for fitting rules and building atlases, from any input that `analyze` takes or from its results."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from airwaytree.centerline import extract_tree
from airwaytree.errors import InputError
from airwaytree.images import NotAMaskError
from airwaytree.morphometry.ratios import airway_to_lung_ratio, lung_volume_mm3
from airwaytree.study.edited import read_corrected_tree
from airwaytree.study.inputs.case import Case, stored_measure
from airwaytree.study.inputs.finding import Inputs, as_list, find_cases
from airwaytree.study.workers import run_tasks
from airwaytree.tree import Note, StoredTree


@dataclass(frozen=True, eq=False)
class LoadedTree:
    case: str
    subject: str  # the case's own name where no subject is given
    group: str
    height_cm: float | None
    source: Path
    lung_mask: Path | None
    stored: StoredTree  # with its corrections applied; a mask's has no columns
    airway_to_lung_ratio: float | None  # where there is a lung mask, or was one
    notes: tuple[Note, ...] = ()  # what the user should hear about a tree file


def load_trees(
    inputs: Inputs,
    labels: str | None = None,
    workers: int = 0,
    progress: Callable[[int, int, str], None] | None = None,
    names: bool = True,
) -> list[LoadedTree]:
    """The trees of masks, tree files, folders, manifests and earlier results, in a stable order.

    `workers` processes share the masks. An input that cannot be used raises an InputError. Without `names`, a corrected
    tree is not named again.
    """
    inputs = as_list(inputs)
    cases = _told_apart(find_cases(inputs))
    masks = sum(not case.is_tree for case in cases)
    loaded: dict[Case, LoadedTree] = {}
    results = run_tasks(partial(_load, labels=labels, names=names), cases, workers if masks > 1 else 0)
    for done, (case, result) in enumerate(results, start=1):
        if isinstance(result, LoadedTree):
            loaded[case] = result
        elif result is not None:
            raise InputError(result if isinstance(result, str) else f"The worker died on {case.source.name}: {result}")
        if progress:
            progress(done, len(cases), f"Reading {case.name}")
    if not loaded:
        raise InputError(f"There is no usable mask or tree in {', '.join(map(str, inputs))}. Check the path.")
    return [loaded[case] for case in cases if case in loaded]


def _told_apart(cases: list[Case]) -> list[Case]:
    """Files of one name in different folders are different people, so they go by their paths."""
    folders = defaultdict(set)
    for case in cases:
        folders[case.name].add(case.source.parent)
    return [
        c if c.named or len(folders[c.name]) == 1 else replace(c, name=str(c.source.parent / c.name)) for c in cases
    ]


def _load(case: Case, labels: str | None, names: bool) -> LoadedTree | str | None:
    """The tree, or why there is none, or None for an image in a folder that is no mask."""
    if case.problem:
        return case.problem
    try:
        if case.is_tree:
            stored, notes = read_corrected_tree(case.source, names)
        else:
            stored, notes = StoredTree(extract_tree(case.source, case.labels or labels), {}, (), {}), []
        volume = stored_measure(stored.header, "lung_volume_mm3")
        volume = lung_volume_mm3(case.lung_mask, stored.tree) if case.lung_mask else volume
    except InputError as error:
        return None if case.scanned and isinstance(error, NotAMaskError) and not case.is_tree else str(error)
    return LoadedTree(
        case=case.name,
        subject=case.subject or str(stored.header.get("subject") or case.name),
        group=case.group or str(stored.header.get("group") or ""),
        height_cm=case.height_cm or stored_measure(stored.header, "height_cm"),
        source=case.source,
        lung_mask=case.lung_mask,
        stored=stored,
        airway_to_lung_ratio=airway_to_lung_ratio(stored.tree, volume) if volume else None,
        notes=tuple(notes),
    )
