"""Trees for fitting rules and building atlases, from any input that `analyze` takes or from its results."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from airwaytree.errors import InputError
from airwaytree.images import NotAMaskError
from airwaytree.labeling import name_bronchi
from airwaytree.labeling.nomenclature import BRONCHI, lineage, parse
from airwaytree.labeling.pins import consistent_pins
from airwaytree.morphometry.ratios import Ratios, lung_volume_mm3, measure_ratios
from airwaytree.study.analysis import analyze_tree
from airwaytree.study.case import Case, stored_measure
from airwaytree.study.checks import ABOUT_INPUTS
from airwaytree.study.inputs import Inputs, as_list, find_cases
from airwaytree.study.settings import Settings
from airwaytree.study.sources import airways_of, lungs_around, matching_ct
from airwaytree.study.tree_file import atlas_of, method_of, read_tree_input, settings_for, used_own_atlas
from airwaytree.study.workers import run_tasks
from airwaytree.tree import Note, StoredTree, apply_corrections


@dataclass(frozen=True, eq=False)
class LoadedTree:
    case: str
    subject: str  # the case's own name where no subject is given
    group: str
    height_cm: float | None
    source: Path
    lung_mask: Path | None
    stored: StoredTree  # with its corrections applied; a mask's has no columns
    ratios: Ratios  # empty unless there is a lung mask, or was one
    notes: tuple[Note, ...] = ()  # what the user should hear about the input

    @property
    def airway_to_lung_ratio(self) -> float | None:
        """The paper's form."""
        return self.ratios.generations


def load_trees(
    inputs: Inputs,
    labels: str | None = None,
    workers: int = 0,
    progress: Callable[[int, int, str], None] | None = None,
    names: bool = True,
    skipped: Callable[[str], None] = lambda message: None,
) -> list[LoadedTree]:
    """The trees of masks, CTs, tree files, folders, manifests and earlier results, in a stable order.

    `workers` processes share the masks. An input that cannot be used raises an InputError. Without `names`, a corrected
    tree is not named again. `skipped` is told what folders held that is no case.
    """
    inputs = as_list(inputs)
    cases = _told_apart(find_cases(inputs, skipped=skipped))
    masks = sum(not case.is_tree for case in cases)
    loaded: dict[Case, LoadedTree] = {}
    results = run_tasks(partial(_load, labels=labels, names=names), cases, workers if masks > 1 else 0)
    for done, (case, result) in enumerate(results, start=1):
        if isinstance(result, LoadedTree):
            loaded[case] = result
        elif isinstance(result, NotAMaskError) and case.scanned and not case.is_tree:
            skipped(f"Skipped: {result}")
        elif isinstance(result, InputError):
            raise result
        else:
            raise InputError(f"The worker died on {case.source.name}: {result}")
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


def _load(case: Case, labels: str | None, names: bool) -> LoadedTree | InputError:
    """The tree, or why there is none."""
    try:
        case.check()
        if case.is_tree:
            stored, notes = read_corrected_tree(case.source, names)
            volume = stored_measure(stored.header, "lung_volume_mm3")
        else:
            found = airways_of(case.source, case.settings(Settings(labels=labels)))
            stored, lungs = StoredTree(found.extraction.tree, {}, (), {}), found.lungs
            if case.ct and not case.lung_mask:
                lungs, _ = lungs_around(found.extraction.mask, matching_ct(case.ct, stored.tree))
            notes = [note for note in stored.tree.notes if note.flag in ABOUT_INPUTS]
            volume = lungs.volume_mm3 if lungs else None
        volume = lung_volume_mm3(case.lung_mask, stored.tree) if case.lung_mask else volume
    except InputError as error:
        return error
    return LoadedTree(
        case=case.name,
        subject=case.subject or str(stored.header.get("subject") or case.name),
        group=case.group or str(stored.header.get("group") or ""),
        height_cm=case.height_cm or stored_measure(stored.header, "height_cm"),
        source=case.source,
        lung_mask=case.lung_mask,
        stored=stored,
        ratios=measure_ratios(stored.tree, _names(stored), volume) if volume else Ratios(),
        notes=tuple(notes),
    )


def _names(stored: StoredTree) -> list[str | None]:
    """Those that this program gave the tree, or else would give it."""
    if atlas_of(stored) and "name" in stored.columns:
        return stored.columns["name"]
    orientation = settings_for(stored, Settings()).orientation or "header"
    return name_bronchi(stored.tree, orientation=orientation).names


def read_corrected_tree(path: Path, names: bool = True) -> tuple[StoredTree, list[Note]]:
    """The tree with columns that follow its corrections, and what the user should hear about the file.

    It is named again only if they do not follow them yet, so a labelled tree keeps its own labels. Without `names`,
    a corrected tree comes with no columns.
    """
    stored, changed = read_tree_input(path)
    corrected = apply_corrections(stored.tree, stored.corrections)
    notes = [*(note for note in stored.tree.notes if note.flag == "deletion-taken-back"), *corrected.notes]
    if not changed and len(corrected.tree) == len(stored.tree) and _columns_follow(stored, corrected.pins):
        return stored, notes
    if not names:
        return StoredTree(corrected.tree, {}, (), stored.header), notes
    if used_own_atlas(stored):  # the bundled atlas could change names that the user has checked
        raise InputError(f"{path} has new corrections, and was named with your own atlas. Analyze it again.", "atlas")

    analysis = analyze_tree(stored.tree, settings_for(stored, Settings(method=method_of(stored))), stored.corrections)
    old_index = {key: index for index, key in enumerate(stored.tree.ids.tolist())}
    kept = [old_index[key] for key in analysis.tree.ids.tolist()]
    columns = {key: [values[branch] for branch in kept] for key, values in stored.columns.items()}
    columns |= analysis.columns() | {"pinned": analysis.naming.pinned.tolist()}
    pins = tuple(correction for correction in stored.corrections if correction.action == "name")
    message = f"{path} was named again around its corrections, with the bundled atlas and model. {analysis.applied()}"
    notes += [Note("tree-edited", message), *(note for note in analysis.notes if note not in stored.tree.notes)]
    return StoredTree(analysis.tree, columns, pins, stored.header), list(dict.fromkeys(notes))


def _columns_follow(stored: StoredTree, all_pins: dict[int, str]) -> bool:
    tree = stored.tree
    names, segments = (stored.columns.get(key, [None] * len(tree)) for key in ("name", "segment"))
    pins, _ = consistent_pins(tree, {branch: parse(name) for branch, name in all_pins.items()})
    for branch, code in pins.items():
        if not names[branch] or parse(names[branch]) != code:
            return False
        below = {parse(segments[b]) for b in tree.subtree(branch).nonzero()[0] if segments[b]}
        if BRONCHI[code].level != "variant" and any(s not in lineage(code) and code not in lineage(s) for s in below):
            return False
    return True
