"""Which of an image's values, or which of its segments, are the airway."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Indices
from airwaytree.errors import InputError
from airwaytree.graphs import components
from airwaytree.images.mask import Mask
from airwaytree.images.runs import merge, overlaps
from airwaytree.images.scanning import ValueRuns
from airwaytree.tree import Note

USUAL_INSIDE_VALUES = (100, 255, 1000, 65535)
MIN_LABELS_OF_A_NAMED_TREE = 5
MOST_LABELS_LISTED = 40
MAX_SHARE_OF_BOX = 0.05  # an airway tree fills 1-2% of its bounding box, and a lung a third

_AIRWAY = re.compile(r"air[ _-]?way|trache|bronch(?!ial[ _-](arter|vein))", re.IGNORECASE)
_CODE = re.compile(r"([RL]B[\d*]|[RL][UML][LB]\b|BI\b|.*(lingula|segment\b|basal|division|unnamed))", re.IGNORECASE)
_NOT_LUMEN = re.compile(r"wall|node|cartilage|tumou?r|stent|tube", re.IGNORECASE)
_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(-)\s*(\d{1,18})?\s*)?")


class StoredSegment(NamedTuple):
    name: str
    layer: int
    value: int


def segments_in(metadata: Mapping[str, str], layers: int, source: str) -> list[StoredSegment]:
    """The segments that a Slicer segmentation's header lists."""
    segments = []
    for number in sorted(int(key[7:-5]) for key in metadata if key.endswith("_Name")):
        name = metadata.get(f"Segment{number}_Name", "")
        layer = metadata.get(f"Segment{number}_Layer", str(number if layers > 1 else 0))  # older files: a layer each
        value = metadata.get(f"Segment{number}_LabelValue", "1")
        if not (re.fullmatch(r"\d{1,9}", layer) and re.fullmatch(r"\d{1,18}", value) and int(layer) < layers):
            raise InputError(f"{source} has a damaged entry for the segment {name!r}. Save it again from Slicer.")
        segments.append(StoredSegment(name, int(layer), int(value)))
    return segments


def choose_segments(
    grid: Mask, scan_layer: Callable[[int], ValueRuns], segments: list[StoredSegment], labels: str | None
) -> Mask:
    names = _listing(segment.name for segment in segments)
    one_layer = all(segment.layer == 0 for segment in segments)
    if labels is None:
        chosen = [s for s in segments if _AIRWAY.search(s.name) and not _NOT_LUMEN.search(s.name)]
        if one_layer and len(chosen) < len(segments) and all(s in chosen or _CODE.match(s.name) for s in segments):
            runs = scan_layer(0)
            if _is_one_tree(grid, runs):  # so that "RUL" is a bronchus, and not a lobe
                return choose_values(grid, runs, None)
        if not chosen and len(segments) > 1:
            raise InputError(f"{grid.source} has no segment named as an airway. Choose one with --labels: {names}.")
    else:
        chosen = _named(segments, labels)
        if not chosen and not _is_numeric(labels):
            raise InputError(f"{grid.source} has no segment {labels!r}. Its segments are: {names}.")
        if not chosen and one_layer:
            return choose_values(grid, scan_layer(0), labels)
        chosen = chosen or _numbered(segments, labels, grid.source)
    chosen = chosen or segments
    starts, stops = runs_of_segments(scan_layer, chosen)
    used = _listing(segment.name for segment in chosen)
    if not len(starts):
        raise InputError(f"{grid.source} is empty in {used}. Segment the airways first, or choose with --labels.")
    if labels is None and len(chosen) < len(segments):
        grid = grid.with_note(
            Note("segment-chosen", f"Of {len(segments)} segments, the airway was taken to be: {used}.")
        )
    return _filled(grid, starts, stops)


def runs_of_segments(scan_layer: Callable[[int], ValueRuns], segments: list[StoredSegment]) -> tuple[Indices, Indices]:
    """The starts and stops of these segments' runs. Those of different layers may overlap."""
    found = []
    for layer in sorted({segment.layer for segment in segments}):
        runs = scan_layer(layer)
        kept = np.isin(runs.values, [segment.value for segment in segments if segment.layer == layer])
        found.append([runs.starts[kept], runs.stops[kept]])
    starts, stops = np.hstack(found)
    return starts, stops


def choose_values(grid: Mask, runs: ValueRuns, labels: str | None) -> Mask:
    values = np.unique(runs.values)
    if not len(values):
        raise InputError(f"{grid.source} is empty: no voxel is 0.5 or more. Segment the airways first.")
    listed = _listing(f"{value:g}" for value in values[:100].tolist())
    if labels is not None and not _is_numeric(labels):
        raise InputError(f"{grid.source} has no named segments, so no {labels!r}. Choose among its labels: {listed}.")
    if values[0] > 0 and values[-1] < 1.5 and (labels is None or _in_ranges(np.ones(1), labels)[0]):
        return _filled(grid, runs.starts, runs.stops)  # 0 and 1, or fractions that scanning cut at one half
    if labels is not None:
        kept = _in_ranges(np.rint(runs.values), labels)
        if not kept.any():
            raise InputError(f"{grid.source} has no label {labels}. Its labels are: {listed}.")
        return _filled(grid, runs.starts[kept], runs.stops[kept])
    if len(values) == 1:
        return _filled(grid, runs.starts, runs.stops)
    if top := _top_of_blurred(runs):
        kept = runs.values >= top / 2
        note = Note("thresholded", f"The mask fades from {top} to 0 at its edge, and was cut at {top / 2:g}.")
        return _filled(grid.with_note(note), runs.starts[kept], runs.stops[kept])
    if _is_one_tree(grid, runs):
        note = Note("labels-joined", f"The {len(values)} labels form one tree, so all were used.")
        return _filled(grid.with_note(note), runs.starts, runs.stops)
    if len(values) > MOST_LABELS_LISTED and (values != np.rint(values)).any():
        raise InputError(f"{grid.source} holds scores from {values[0]:g} to {values[-1]:g}. Threshold it to 0 and 1.")
    raise InputError(
        f"{grid.source} has several labels ({listed}), and nothing tells which is the airway. "
        "Choose with --labels, such as 2 or 2-5,7, or 1- for all."
    )


def _filled(grid: Mask, starts: Indices, stops: Indices) -> Mask:
    starts, stops = merge(starts, stops)
    return replace(grid, starts=starts, stops=stops)


def _top_of_blurred(runs: ValueRuns) -> int | None:
    """The inside value of a mask such as 0/255 that was resampled or smoothed, or None for a label map."""
    values, lengths = runs.values.astype(float), runs.stops - runs.starts
    for top in USUAL_INSIDE_VALUES:
        inside = values >= 0.95 * top
        has_plateau = values.max() <= 1.3 * top and lengths[inside].sum() >= lengths[values >= top / 2].sum() / 10
        if inside.any() and has_plateau and len(np.unique(values[~inside])) >= 3 and lengths[~inside].mean() < 3:
            return top
    return None


def _is_one_tree(grid: Mask, runs: ValueRuns) -> bool:
    """Whether many labels make up one connected, sparse shape, as the bronchi of a named tree do."""
    labels = np.unique(runs.values)
    if len(labels) < MIN_LABELS_OF_A_NAMED_TREE:
        return False
    lengths = runs.stops - runs.starts
    box = np.ptp(np.unravel_index(runs.starts, grid.size[::-1]), axis=1) + 1
    if lengths.sum() > MAX_SHARE_OF_BOX * box.prod():
        return False
    row, plane = grid.size[0], grid.size[0] * grid.size[1]
    pairs = [
        overlaps(runs.starts + shift - 1, runs.stops + shift + 1, runs.starts, runs.stops)
        for shift in (0, row, plane - row, plane, plane + row)
    ]
    first, second = np.concatenate(pairs, axis=1)
    pieces = components(first, second, len(lengths))
    return len(np.unique(runs.values[pieces == np.bincount(pieces, lengths).argmax()])) == len(labels)


def _named(segments: list[StoredSegment], labels: str) -> list[StoredSegment]:
    """The segments with this name, or with these names separated by commas. All must exist."""
    for names in ({labels.casefold()}, {name.strip() for name in labels.casefold().split(",")}):
        chosen = [segment for segment in segments if segment.name.strip().casefold() in names]
        if len({segment.name.strip().casefold() for segment in chosen}) == len(names):
            return chosen
    return []


def _numbered(segments: list[StoredSegment], labels: str, source: str) -> list[StoredSegment]:
    matches = _in_ranges(np.array([segment.value for segment in segments]), labels)
    chosen = [segment for segment, match in zip(segments, matches, strict=True) if match]
    if chosen and (matches.all() or len({segment.value for segment in chosen}) == len(chosen)):
        return chosen
    raise InputError(
        f"{source} has layers, and {labels} is the value of {'several' if chosen else 'none'} of its segments. "
        f"Choose by name: {_listing(segment.name for segment in chosen or segments)}."
    )


def _is_numeric(labels: str) -> bool:
    return all(_RANGE.fullmatch(part) for part in labels.split(","))


def _in_ranges(values: np.ndarray, labels: str) -> Flags:
    inside = np.zeros(len(values), dtype=bool)
    for low, dash, high in _RANGE.findall(labels):
        inside |= (values >= float(low)) & (values <= float(high or ("inf" if dash else low)))
    return inside


def _listing(names: Iterable[str], most: int = MOST_LABELS_LISTED) -> str:
    printable = ["".join(letter if letter.isprintable() else "?" for letter in name[:80]) for name in names]
    return ", ".join(printable[:most] + ["..."] * (len(printable) > most))
