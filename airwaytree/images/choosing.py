"""Which of an image's values, or which of its segments, are the airway or the lungs. For files and the scene alike."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from airwaytree.arrays import Flags, Indices
from airwaytree.errors import InputError
from airwaytree.graphs import components
from airwaytree.images.mask import Mask
from airwaytree.images.runs import ValueRuns, overlaps, scan
from airwaytree.tree import Note

USUAL_INSIDE_VALUES = (100, 255, 1000, 65535)
MIN_LABELS_OF_A_NAMED_TREE = 5  # one a lobe; fewer are more likely lumen and wall, or airway and lungs
MOST_LABELS_LISTED = 40
MAX_SHARE_OF_BOX = 0.05  # an airway tree fills 1-2% of its bounding box, and a lung a third
# Bulk is a mask's volume over the cube of its longest side. Airways have under 0.02, a ball 0.52.
MAX_BULK = 0.2  # a tube twice as long as it is wide
MAX_BULK_OF_LINES = 0.001  # ten times that of an airway tree thinned to single voxels
MAX_SHARE_OF_SOLID = 0.95  # of its box; a round tube fills 79%
SPECKLE_RUN_VOXELS = 1.5  # the mean run of random voxels, when a third of them are set
LEAST_JUDGED_VOXELS = 6  # across; a thinner tube is square

# The names and values of three segments that we write. A user's own "Leak" is not part of the airway.
LEAK, LEFT_OUT, NOT_AIRWAY = ("Leak", 101), ("Left out of the tree", 102), ("Not airway", 103)

_OUR_SEGMENT = re.compile(r"([RL]B[T\d*][\d+]*|LUD), ")  # those of our names that do not say "bronchus"
_AIRWAY = re.compile(r"air[ _-]?way|trache|bronch(?!ial[ _-](arter|vein))", re.IGNORECASE)
_BRONCHUS_CODE = re.compile(
    r"([RL]B[\d*]|[RL][UML][LB]\b|BI\b|.*(lingula|segment\b|basal|division|unnamed))", re.IGNORECASE
)
_NOT_LUMEN = re.compile(r"wall|node|cartilage|tumou?r|stent|tube|\bno[nt](\b|_)", re.IGNORECASE)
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
    segments: Sequence[StoredSegment] = ()  # as a segmentation lists them
    names: Mapping[int, str] = field(
        default_factory=dict
    )  # of a plain label map's values, from a table that may not fit
    _scanned: dict[int, ValueRuns] = field(default_factory=dict, init=False)

    def airway(self, labels: str | StoredSegment | None = None) -> Mask:
        """The voxels of these values ("1", "2-5,7", "512-"), segment names or segment, or else those of the airway."""
        if isinstance(labels, StoredSegment):
            return self._union([labels])
        if not self._segments:
            return _by_value(self.grid, self._runs(0), labels)
        return self._named_as_airway() if labels is None else self._asked_for(labels)

    def lungs(self, labels: str | StoredSegment | None = None) -> Mask:
        """Without `labels`: every value, or every segment that is named like a lung or a lobe."""
        if labels or not self._segments:
            return self.airway(labels or "1-")
        if not self.lung_segments and len(self._segments) > 1:
            raise InputError(f"{self.grid.source} has no segment named as a lung or a lobe. Choose the lung segment.")
        return self._union(self.lung_segments or self._segments)

    def mask_of(self, segment: StoredSegment) -> Mask:
        """It may be empty."""
        runs = self._runs_of([segment])
        return self.grid.with_runs(*runs) if runs.size else self.grid

    def lung_parts(self) -> list[Mask]:
        """The lungs as a mask for each of their segments or, without any, for each value. Empty ones are left out."""
        if self.lung_segments:
            return list(filter(len, map(self.mask_of, self.lung_segments)))
        starts, stops, values = self._runs(0)
        labels = np.where(values == np.rint(values), values, 0.5 * np.sign(values))  # a resampled edge is no one label
        used = np.unique(labels[labels > 0])[:MOST_LABELS_LISTED]
        return [self.grid.with_runs(starts[labels == label], stops[labels == label]) for label in used]

    @property
    def airway_segments(self) -> list[StoredSegment]:
        """Those named as airways and, beside them, the rest of a segmentation that we wrote."""
        named = [s for s in self._segments if _is_airway(s.name) or (s.name, s.value) in (LEAK, LEFT_OUT, NOT_AIRWAY)]
        return [s for s in self._segments if s in named or _OUR_SEGMENT.match(s.name)] if named else []

    @property
    def lung_segments(self) -> list[StoredSegment]:
        airways = self.airway_segments
        return [s for s in self._segments if _LUNG.search(s.name) and not (_NOT_LUNG.search(s.name) or s in airways)]

    @cached_property
    def _segments(self) -> Sequence[StoredSegment]:
        """A table's names count only if it has one for each of the image's values."""
        if self.segments or not self.names:
            return self.segments
        values = np.unique(self._runs(0).values).tolist()
        fits = all(value in self.names for value in values)
        return [StoredSegment(self.names[value], 0, int(value)) for value in values] if fits else ()

    @property
    def _one_layer(self) -> bool:
        return all(segment.layer == 0 for segment in self._segments)

    def _runs(self, layer: int) -> ValueRuns:
        if layer not in self._scanned:
            self._scanned[layer] = scan(self.voxels(layer), self.grid.source)
        return self._scanned[layer]

    def _named_as_airway(self) -> Mask:
        segments, chosen = self._segments, self.airway_segments
        others = [s for s in segments if s not in chosen]
        if self._one_layer and others and all(_BRONCHUS_CODE.match(s.name) for s in others):
            runs = self._runs(0)
            if _is_one_tree(self.grid, runs):  # so that "RUL" is a bronchus, and not a lobe
                return _by_value(self.grid, runs, None)
        if not chosen and len(segments) > 1:
            message = f"{self.grid.source} has no segment named as an airway. Its segments are: {_names(segments)}."
            raise InputError(message, setting="labels")
        mask = self._union(chosen or segments)
        if left_out := [segment for segment in chosen if (segment.name, segment.value) == LEFT_OUT]:
            mask = replace(mask, left_out=self._runs_of(left_out))
        if not (chosen and others):
            return mask
        message = f"Of {len(segments)} segments, the airway was taken to be: {_names(chosen)}."
        return mask.with_note(Note("segment-chosen", message))

    def _asked_for(self, labels: str) -> Mask:
        if chosen := _named(self._segments, labels):
            return self._union(chosen)
        if not _is_numeric(labels):
            raise InputError(
                f"{self.grid.source} has no segment {labels!r}. Its segments are: {_names(self._segments)}."
            )
        if self._one_layer:
            return _by_value(self.grid, self._runs(0), labels)
        return self._union(_numbered(self._segments, labels, self.grid.source))

    def _runs_of(self, segments: Sequence[StoredSegment]) -> Indices:
        found = []
        for layer in sorted({segment.layer for segment in segments}):
            runs = self._runs(layer)
            kept = np.isin(runs.values, [segment.value for segment in segments if segment.layer == layer])
            found.append([runs.starts[kept], runs.stops[kept]])
        return np.hstack(found)

    def _union(self, segments: Sequence[StoredSegment]) -> Mask:
        starts, stops = self._runs_of(segments)
        if not len(starts):
            message = f"{self.grid.source} is empty in {_names(segments)}. Segment it first, or take another segment."
            raise InputError(message, setting="labels")
        return self.grid.with_runs(starts, stops)


def check_tubular(mask: Mask) -> None:
    """Refuse what cannot be airways whatever its details: noise, a block, or the background of an inverted mask."""
    firsts, lasts = (np.array(np.unravel_index(ends, mask.size[::-1]))[::-1] for ends in (mask.starts, mask.stops - 1))
    box = np.ptp(np.hstack([firsts, lasts]), axis=1) + 1.0
    box = np.where([(firsts[1:] != lasts[1:]).any(), (firsts[2] != lasts[2]).any(), False], mask.size, box)  # wrapping
    if box.min() < LEAST_JUDGED_VOXELS:
        return
    bulk = mask.volume_mm3 / (box * mask.spacing).max() ** 3
    is_speckled = len(mask) < SPECKLE_RUN_VOXELS * len(mask.starts) and bulk > MAX_BULK_OF_LINES
    is_block = len(mask) > MAX_SHARE_OF_SOLID * box.prod() and np.median(box) > box.max() / 4  # and not a square tube
    if bulk > MAX_BULK or is_block:
        raise InputError(
            f"{mask.source} fills {len(mask) / box.prod():.0%} of the box around it, so it is no airway tree, which "
            "fills about 2%. Check that the airway is the foreground, and that the mask is not inverted.",
            setting="labels",
        )
    if (box == mask.size).all() and (is_speckled or bulk > MAX_BULK / 4):
        raise InputError(f"{mask.source} is spread over its whole image like noise, so it is no airway tree. Check it.")


def _is_airway(name: str) -> bool:
    return bool(_AIRWAY.search(name)) and not _NOT_LUMEN.search(name)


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
