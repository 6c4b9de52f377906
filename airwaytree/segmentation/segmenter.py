"""The stages of segmentation, in order, and what a user should know about the result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from airwaytree.images import CT, Lungs, Mask
from airwaytree.images.runs import merge
from airwaytree.segmentation.network import BUNDLED_WEIGHTS, read_network
from airwaytree.tree import Note


@dataclass(frozen=True, eq=False)
class Segmented:
    """Masks on the CT's grid. They do not overlap, and a lung that is missing or airless is empty."""

    airway: Mask  # the lumen. It carries the notes too, so they reach whatever is measured on it
    lungs: Lungs  # two parts: right, then left
    segmenter: str  # its name and its weights' digest, as counts of branches depend on them
    notes: tuple[Note, ...]  # the CT's, then the segmenter's

    @property
    def right_lung(self) -> Mask:
        return self.lungs.parts[0]

    @property
    def left_lung(self) -> Mask:
        return self.lungs.parts[1]

    @property
    def lung_volume_mm3(self) -> float | None:
        """None if the scan leaves out part of the lungs."""
        return self.lungs.volume_mm3


def segmenter_name(weights: Path = BUNDLED_WEIGHTS) -> str:
    return f"airwaytree {read_network(weights).digest}"


def segment_ct(
    ct: CT, progress: Callable[[int, int, str], None] | None = None, weights: Path = BUNDLED_WEIGHTS
) -> Segmented:
    """The airway lumen and both lungs of a chest CT.

    `progress` is called with (done, total, message). `weights` is a file that training wrote.
    Raises `InputError` if the scan shows no lungs, or no central airway that branches into them.
    """
    from airwaytree.segmentation.chest import survey
    from airwaytree.segmentation.edges import lumen_voxels
    from airwaytree.segmentation.growing import MAX_BLOCKS, follow_airways
    from airwaytree.segmentation.joining import airway_lumen
    from airwaytree.segmentation.lungs import find_lungs

    report = progress or (lambda *_: None)

    def report_blocks(blocks: int) -> None:
        if blocks % 20 == 0:
            report(10 + 75 * blocks // MAX_BLOCKS, 100, "Following the airways")

    report(0, 100, "Finding the trachea")
    chest = survey(ct)
    evidence = follow_airways(chest, read_network(weights), report_blocks)
    report(85, 100, "Drawing the lumen")
    lumen = airway_lumen(evidence, chest)
    voxels = lumen_voxels(lumen, evidence)
    del evidence
    airway = Mask(ct.source, ct.size, ct.ijk_to_ras, *merge(voxels, voxels + 1))
    report(92, 100, "Finding the lungs")
    lungs, lung_notes = find_lungs(chest, airway)
    report(100, 100, "Segmented")

    notes = list(ct.notes)
    if len(lumen.plugs):
        places = "; ".join(", ".join(f"{mm:.0f}" for mm in plug) for plug in lumen.plugs[:5])
        message = (
            f"Blocked airways that were crossed with a thin line: {len(lumen.plugs)} (at R, A, S {places}). "
            "Check on the CT that the airways behind them belong there."
        )
        notes.append(Note("plug-crossed", message))
    notes += lung_notes
    return Segmented(airway.with_note(*notes), lungs, segmenter_name(weights), tuple(notes))


def segment_lungs(ct: CT, airway: Mask) -> tuple[Lungs, tuple[Note, ...]]:
    """The right and the left lung around an airway mask that is already there, on any grid.

    Raises `InputError` if the scan shows no lungs.
    """
    from airwaytree.segmentation.chest import survey
    from airwaytree.segmentation.lungs import find_lungs

    return find_lungs(survey(ct), airway)
