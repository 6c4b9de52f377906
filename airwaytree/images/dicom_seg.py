"""Masks as a DICOM Segmentation of their CT's series. It is the one result that carries the patient's identity."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from airwaytree import __version__
from airwaytree.errors import InputError
from airwaytree.images.ct import CT
from airwaytree.images.dicom import Frame, frames_of, normal_of, refusing_bad_dicom
from airwaytree.images.mask import LPS_FROM_RAS, Mask
from airwaytree.images.series import Series, find_series
from airwaytree.images.streams import affine
from airwaytree.images.writing import Segment, label_array
from airwaytree.storage import replacing

PROGRAM = "AirwayTreeAnalysis"
SERIES_NUMBER = 300  # clear of a scanner's own
LONGEST_LABEL = 64
# A SEG must repeat these, though they may be empty, and anonymisers often remove them.
_REPEATED = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def series_of(ct: CT, folder: Path) -> Series:
    """The series in a DICOM folder that this CT was read from."""
    return next(
        series
        for series in find_series(folder)
        if (series.size, series.kernel, series.thickness) == (ct.size[:2], ct.kernel, ct.slice_thickness_mm)
        and np.allclose(series.slices[0].position * LPS_FROM_RAS, ct.ijk_to_ras[:3, 3])
    )


def write_dicom_seg(path: Path, series: Series, *layers: Mapping[Segment, Mask]) -> None:
    """A binary SEG on the series' own slices.

    Args:
        path: The file to write.
        series: The CT. Each frame of the SEG refers to one of its images.
        layers: Each has masks on one grid, which need not be the CT's. Where layers overlap, the first wins.
    """
    import highdicom as hd

    sources = list({one.frame.path: one.frame.dataset for one in series.slices}.items())
    frames = [frame for file, dataset in sources for frame in frames_of(file, dataset)]
    numbers, segments = np.zeros((len(frames), *series.size[::-1]), np.uint8), list[Segment]()
    for masks in layers:
        values = _on_frames(masks, frames, series.size) * (numbers == 0)
        counts = sum(np.bincount(plane[plane > 0], minlength=256) for plane in values)
        renumbered = np.zeros(256, np.uint8)
        for segment in (segment for segment in masks if np.take(counts, segment.value)):
            segments.append(segment)
            renumbered[segment.value] = len(segments)
        for plane, own in zip(numbers, values, strict=True):
            plane += renumbered[own]
    if not segments:
        raise InputError(f"Nothing to export lies on the slices of {series.source}. Give the CT of this case.")
    for _, dataset in sources:
        for keyword in _REPEATED.split():
            dataset.setdefault(keyword, None)
        if not all(
            map(dataset.get, ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"))
        ):
            raise InputError(
                f"{series.source} lacks the UIDs that a SEG refers to. Anonymise it in a way that keeps them."
            )

    with refusing_bad_dicom(series.source):
        seg = hd.seg.Segmentation(
            source_images=[dataset for _, dataset in sources],
            pixel_array=numbers,
            segmentation_type="BINARY",
            segment_descriptions=[_description(number, segment) for number, segment in enumerate(segments, 1)],
            series_instance_uid=hd.UID(),
            series_number=SERIES_NUMBER,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer=PROGRAM,
            manufacturer_model_name=PROGRAM,
            software_versions=__version__,
            device_serial_number="none",
            series_description=f"{PROGRAM}, for research only",
        )
    with replacing(path) as scratch, warnings.catch_warnings(action="ignore"):  # they may quote the patient's name
        seg.save_as(scratch)


def _on_frames(masks: Mapping[Segment, Mask], frames: list[Frame], size: tuple[int, int]) -> np.ndarray:
    """[frame, row, column] the nearest voxel's value. Each frame has its own position, so slices may be uneven."""
    from scipy import ndimage

    values, ijk_to_ras = label_array(masks)
    planes = np.zeros((len(frames), 1, *size[::-1]), np.uint8)
    for plane, frame in zip(planes, frames, strict=True):
        to_ijk = np.linalg.solve(ijk_to_ras, affine([*frame.axes, normal_of(frame.axes)], frame.position, LPS_FROM_RAS))
        ndimage.affine_transform(values, to_ijk[2::-1, 2::-1], to_ijk[2::-1, 3], output=plane, order=0)
    return planes[:, 0]


def _description(number: int, segment: Segment) -> Any:
    import highdicom as hd
    from pydicom.sr.codedict import codes

    scheme, value, meaning = segment.terminology.split("~")[2].split("^")
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name[:LONGEST_LABEL].replace("\\", "/"),
        segmented_property_category=codes.SCT.AnatomicalStructure,
        segmented_property_type=hd.sr.CodedConcept(value, scheme, meaning),
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            PROGRAM, codes.cid7162.ArtificialIntelligence, __version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*(round(255 * channel) for channel in segment.rgb)),
    )
