"""From a mask, a surface or a CT to its airways, and the scan that belongs to them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import numpy as np

from airwaytree.centerline import Extraction, extract
from airwaytree.errors import InputError
from airwaytree.images import CT, Lungs, Mask, is_ct, read_mask
from airwaytree.images.ct import check_belongs, read_cts
from airwaytree.labeling import name_bronchi
from airwaytree.segmentation import Segmented, segment_ct, segment_lungs
from airwaytree.study.settings import Settings
from airwaytree.tree import Note, Tree
from airwaytree.tree.polydata import SPACE_ASSUMED

if TYPE_CHECKING:
    import SimpleITK as sitk

Source: TypeAlias = "str | Path | sitk.Image | CT"
Result = TypeVar("Result")

_HALF_TURN = np.array([-1.0, -1.0, 1.0])  # from LPS to RAS, and back
_TAKEN_AS_RAS = Note(
    SPACE_ASSUMED.flag,
    "The file states neither its units nor whether it is RAS or LPS. It has the size of human airways in millimetres, "
    "and was taken as RAS, since only then does the anatomy face forward.",
)


class Scan(NamedTuple):
    """What counts and diameters depend on, besides the person. Each is None where it is not known."""

    segmenter: str | None = None  # None for a user's own mask
    slice_thickness_mm: float | None = None  # as DICOM states it, or the longest side of a voxel if that is more
    kernel: str | None = None


UNKNOWN_SCAN = Scan()


def scan_of(ct: CT, segmenter: str | None = None) -> Scan:
    return Scan(segmenter, round(max(ct.slice_thickness_mm or 0, float(ct.spacing.max())), 3), ct.kernel)


class Airways(NamedTuple):
    """The lungs and the CT are there if the source was a CT."""

    extraction: Extraction
    scan: Scan
    lungs: Lungs | None = None
    ct: CT | None = None


def airways_of(source: Source, settings: Settings) -> Airways:
    """The centerlines of a mask or a surface, or of the airways that are first segmented in a CT."""
    if not (isinstance(source, CT) or is_ct(source)):
        extraction = _extraction_of_mask(source, settings)
        return Airways(extraction, Scan(slice_thickness_mm=round(float(extraction.mask.spacing.max()), 3)))
    ct, found = segmented(source)
    return Airways(extract(found.airway, settings.root), scan_of(ct, found.segmenter), found.lungs, ct)


def segmented(source: Source, progress: Callable[[int, int, str], None] | None = None) -> tuple[CT, Segmented]:
    """A CT and its segmentation. Of a folder's series, the thinnest that shows a chest."""
    return _first_usable(source, lambda ct: (ct, segment_ct(ct, progress)))


def lungs_around(airway: Mask, ct: CT) -> tuple[Lungs | None, tuple[Note, ...]]:
    """A user's mask is analyzed even where its CT, such as a cropped one, shows no lungs."""
    try:
        return segment_lungs(ct, airway)
    except InputError:
        return None, (Note("lungs-not-found", f"No lungs were found in {ct.source}, so there is no lung volume."),)


def _extraction_of_mask(source: Source, settings: Settings) -> Extraction:
    extraction = extract(read_mask(source, settings.labels), settings.root)
    if not _is_ras(extraction.tree, settings):
        return extraction
    mask = extraction.mask
    mask = replace(mask, ijk_to_ras=np.diag([*_HALF_TURN, 1]) @ mask.ijk_to_ras, notes=_as_ras(mask.notes))
    return extract(mask, None if settings.root is None else np.multiply(settings.root, _HALF_TURN))


def facing_forward(tree: Tree, settings: Settings) -> Tree:
    """Centerlines as they were read, or turned about if they state no space and their anatomy shows it to be RAS."""
    return _turned(tree) if _is_ras(tree, settings) else tree


def matching_ct(source: Source, tree: Tree) -> CT:
    """The CT in `source` that shows this tree. Of a folder's series, it need not be the thinnest."""

    def checked(ct: CT) -> CT:
        check_belongs(ct, tree)
        return ct

    return _first_usable(source, checked)


def _first_usable(source: Source, use: Callable[[CT], Result]) -> Result:
    """What `use` makes of the best series that it does not refuse."""
    refusals = []
    for ct in [source] if isinstance(source, CT) else read_cts(source):
        try:
            return use(ct)
        except InputError as error:
            refusals.append(error.with_traceback(None))  # which would keep the scan in memory
    raise refusals[0]


def _is_ras(tree: Tree, settings: Settings) -> bool:
    """RAS and LPS differ by a half turn and not by a mirror, so the anatomy can tell them apart in anyone."""
    if SPACE_ASSUMED not in tree.notes:
        return False
    orientation = "situs-inversus" if settings.orientation == "situs-inversus" else "header"
    as_lps, as_ras = (name_bronchi(one, settings.atlas, orientation=orientation) for one in (tree, _turned(tree)))
    return bool(as_lps.withheld) and not as_ras.withheld


def _turned(tree: Tree) -> Tree:
    return replace(tree, points=tree.points * _HALF_TURN, notes=_as_ras(tree.notes))


def _as_ras(notes: tuple[Note, ...]) -> tuple[Note, ...]:
    return tuple(_TAKEN_AS_RAS if note == SPACE_ASSUMED else note for note in notes)
