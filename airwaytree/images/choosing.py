"""Which of an image's values, or which of its segments, are the airway or the lungs. For files and the scene alike."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Flags
from airwaytree.errors import InputError
from airwaytree.graphs import components
from airwaytree.images.mask import Mask
from airwaytree.images.runs import ValueRuns, overlaps, scan
from airwaytree.tree import Note

USUAL_INSIDE_VALUES = (100, 255, 1000, 65535)
MIN_LABELS_OF_A_NAMED_TREE = 5  # one a lobe; fewer are more likely lumen and wall, or airway and lungs
MOST_LABELS_LISTED = 40
MAX_SHARE_OF_BOX = 0.05  # an airway tree fills 1-2% of its bounding box, and a lung a third

_AIRWAY = re.compile(r"air[ _-]?way|trache|bronch(?!ial[ _-](arter|vein))", re.IGNORECASE)
_BRONCHUS_CODE = re.compile(
    r"([RL]B[\d*]|[RL][UML][LB]\b|BI\b|.*(lingula|segment\b|basal|division|unnamed))", re.IGNORECASE
)
_NOT_LUMEN = re.compile(r"wall|node|cartilage|tumou?r|stent|tube", re.IGNORECASE)
_LUNG = re.compile(r"lung|lobe|^[lr][uml]l$", re.IGNORECASE)
_NOT_LUNG = re.compile(r"air ?way|bronch|trache|vessel|arter|vein|nodule|tumou?r|liver", re.IGNORECASE)
_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(-)\s*(\d{1,18})?\s*)?")


class StoredSegment(NamedTuple):
    name: str
    layer: int
    value: int


@dataclass(frozen=True)
class LabelImage:
    """An image of labels, before anything is chosen from it. Segments that overlap lie in different layers."""

    grid: Mask
    voxels: Callable[[int], Iterable[np.ndarray]]  # a layer's values in [k, j, i] order, in chunks
    segments: Sequence[StoredSegment] = ()  # none where the labels have no names

    def airway(self, labels: str | StoredSegment | None = None) -> Mask:
        """The voxels of these values ("1", "2-5,7", "512-"), segment names or segment, or else those of the airway."""
        if isinstance(labels, StoredSegment):
            return self._union([labels])
        if not self.segments:
            return _by_value(self.grid, self._runs(0), labels)
        return self._named_as_airway() if labels is None else self._asked_for(labels)

    def lungs(self, labels: str | StoredSegment | None = None) -> Mask:
        """Without `labels`: every value, or every segment that is named like a lung or a lobe."""
        if labels or not self.segments:
            return self.airway(labels or "1-")
        lungs = [one for one in self.segments if _LUNG.search(one.name) and not _NOT_LUNG.search(one.name)]
        if not lungs and len(self.segments) > 1:
            raise InputError(f"{self.grid.source} has no segment named as a lung or a lobe. Choose the lung segment.")
        return self._union(lungs or self.segments)

    @property
    def _one_layer(self) -> bool:
        return all(segment.layer == 0 for segment in self.segments)

    def _runs(self, layer: int) -> ValueRuns:
        return scan(self.voxels(layer), self.grid.source)

    def _named_as_airway(self) -> Mask:
        segments = self.segments
        chosen = [s for s in segments if _AIRWAY.search(s.name) and not _NOT_LUMEN.search(s.name)]
        others = [s for s in segments if s not in chosen]
        if self._one_layer and others and all(_BRONCHUS_CODE.match(s.name) for s in others):
            runs = self._runs(0)
            if _is_one_tree(self.grid, runs):  # so that "RUL" is a bronchus, and not a lobe
                return _by_value(self.grid, runs, None)
        if not chosen and len(segments) > 1:
            message = f"{self.grid.source} has no segment named as an airway. Its segments are: {_names(segments)}."
            raise InputError(message, setting="labels")
        mask = self._union(chosen or segments)
        if not (chosen and others):
            return mask
        message = f"Of {len(segments)} segments, the airway was taken to be: {_names(chosen)}."
        return mask.with_note(Note("segment-chosen", message))

    def _asked_for(self, labels: str) -> Mask:
        if chosen := _named(self.segments, labels):
            return self._union(chosen)
        if not _is_numeric(labels):
            raise InputError(
                f"{self.grid.source} has no segment {labels!r}. Its segments are: {_names(self.segments)}."
            )
        if self._one_layer:
            return _by_value(self.grid, self._runs(0), labels)
        return self._union(_numbered(self.segments, labels, self.grid.source))

    def _union(self, segments: Sequence[StoredSegment]) -> Mask:
        found = []
        for layer in sorted({segment.layer for segment in segments}):
            runs = self._runs(layer)
            kept = np.isin(runs.values, [segment.value for segment in segments if segment.layer == layer])
            found.append([runs.starts[kept], runs.stops[kept]])
        starts, stops = np.hstack(found)
        if not len(starts):
            message = f"{self.grid.source} is empty in {_names(segments)}. Segment it first, or take another segment."
            raise InputError(message, setting="labels")
        return self.grid.with_runs(starts, stops)


def _by_value(grid: Mask, runs: ValueRuns, labels: str | None) -> Mask:
    values = np.unique(runs.values)
    if not len(values):
        raise InputError(f"{grid.source} is empty: no voxel is 0.5 or more. Segment the airways first.")
    listed = _listing(f"{value:g}" for value in values[:100].tolist())
    if labels is not None and not _is_numeric(labels):
        raise InputError(f"{grid.source} has no named segments, so no {labels!r}. Choose among its labels: {listed}.")
    if values[0] > 0 and values[-1] < 1.5 and (labels is None or _in_ranges(np.ones(1), labels)[0]):
        return grid.with_runs(runs.starts, runs.stops)  # 0 and 1, or fractions that scanning cut at one half
    if labels is not None:
        kept = _in_ranges(np.rint(runs.values), labels)
        if not kept.any():
            raise InputError(f"{grid.source} has no label {labels}. Its labels are: {listed}.")
        return grid.with_runs(runs.starts[kept], runs.stops[kept])
    if len(values) == 1:
        return grid.with_runs(runs.starts, runs.stops)
    if top := _top_of_blurred(runs):
        kept = runs.values >= top / 2
        note = Note("thresholded", f"The mask fades from {top} to 0 at its edge, and was cut at {top / 2:g}.")
        return grid.with_note(note).with_runs(runs.starts[kept], runs.stops[kept])
    if _is_one_tree(grid, runs):
        note = Note("labels-joined", f"The {len(values)} labels form one tree, so all were used.")
        return grid.with_note(note).with_runs(runs.starts, runs.stops)
    if len(values) > MOST_LABELS_LISTED and (values != np.rint(values)).any():
        raise InputError(f"{grid.source} holds scores from {values[0]:g} to {values[-1]:g}. Threshold it to 0 and 1.")
    raise InputError(
        f"{grid.source} has several labels ({listed}), and nothing tells which is the airway. "
        "Give its values, such as 2 or 2-5,7, or 1- for all.",
        setting="labels",
    )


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


def _named(segments: Sequence[StoredSegment], labels: str) -> list[StoredSegment]:
    """The segments with this name, or with these names separated by commas. All must exist."""
    for names in ({labels.casefold()}, {name.strip() for name in labels.casefold().split(",")}):
        chosen = [segment for segment in segments if segment.name.strip().casefold() in names]
        if len({segment.name.strip().casefold() for segment in chosen}) == len(names):
            return chosen
    return []


def _numbered(segments: Sequence[StoredSegment], labels: str, source: str) -> list[StoredSegment]:
    matches = _in_ranges(np.array([segment.value for segment in segments]), labels)
    chosen = [segment for segment, match in zip(segments, matches, strict=True) if match]
    if chosen and (matches.all() or len({segment.value for segment in chosen}) == len(chosen)):
        return chosen
    raise InputError(
        f"{source} has layers, and {labels} is the value of {'several' if chosen else 'none'} of its segments. "
        f"Choose by name: {_names(chosen or segments)}."
    )


def _is_numeric(labels: str) -> bool:
    return all(_RANGE.fullmatch(part) for part in labels.split(","))


def _in_ranges(values: np.ndarray, labels: str) -> Flags:
    inside = np.zeros(len(values), dtype=bool)
    for low, dash, high in _RANGE.findall(labels):
        inside |= (values >= float(low)) & (values <= float(high or ("inf" if dash else low)))
    return inside


def _names(segments: Iterable[StoredSegment]) -> str:
    return _listing(segment.name for segment in segments)


def _listing(names: Iterable[str], most: int = MOST_LABELS_LISTED) -> str:
    printable = ["".join(letter if letter.isprintable() else "?" for letter in name[:80]) for name in names]
    return ", ".join(printable[:most] + ["..."] * (len(printable) > most))
