"""DICOM files as frames in space, and DICOM SEG files as masks. Nothing that tells who was scanned leaves here."""

import os
import re
import subprocess
import sys
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from airwaytree.arrays import Floats, Vectors
from airwaytree.errors import InputError
from airwaytree.images.choosing import LabelImage, StoredSegment
from airwaytree.images.mask import LPS_FROM_RAS
from airwaytree.images.streams import affine, checked_grid

# Storage classes, after "1.2.840.10008.5.1.4.1.1.": plain, enhanced and converted CT; segmentations and label maps.
CT_CLASSES, SEGMENTATION_CLASSES = ("2", "2.1", "2.2"), ("66.4", "66.7")
META_BYTES = 1024  # a file's class is named within these
OFF_GRID = 0.2  # of a step; positions are often rounded to 0.1 mm, and slices are 0.5 mm or more apart
SAME_PLACE_MM = 0.02
_PIXEL_MODULE = (
    "SamplesPerPixel PhotometricInterpretation Rows Columns BitsAllocated BitsStored HighBit PixelRepresentation"
)
_DECODER = """
import sys, SimpleITK as sitk
for number in range(int(sys.argv[1])):
    image = sitk.ReadImage(f"{number}.dcm", imageIO="GDCMImageIO")
    sys.stdout.buffer.write(sitk.GetArrayViewFromImage(image).astype("i4").tobytes())
    sys.stdout.buffer.flush()
"""


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: a file, or a part of a multi-frame file."""

    path: Path
    dataset: Any
    index: int
    groups: tuple[Any, ...]  # where its attributes stand, most particular first

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from the functional group of this name, or else from the file's top level."""
        holders = [*(item for groups in self.groups for item in groups.get(group) or ()), self.dataset]
        return next((value for holder in holders if (value := holder.get(keyword)) not in (None, "")), None)

    @property
    def is_jpeg(self) -> bool:
        return str(self.dataset.file_meta.TransferSyntaxUID).startswith("1.2.840.10008.1.2.4.")

    @property
    def position(self) -> Floats:
        """The first pixel's centre, in LPS."""
        return np.array(self.get("PlanePositionSequence", "ImagePositionPatient") or (), dtype=float)

    @property
    def axes(self) -> Vectors:
        """(2, 3) the steps in LPS from one column to the next and from one row to the next. Empty if not stated."""
        directions = np.array(self.get("PlaneOrientationSequence", "ImageOrientationPatient") or (), dtype=float)
        spacing = np.array(self.get("PixelMeasuresSequence", "PixelSpacing") or (), dtype=float)
        stated = directions.size == 6 and spacing.size == 2
        return directions.reshape(2, 3) * spacing[::-1, None] if stated else np.empty((0, 3))


def dicom_start(path: Path) -> bytes:
    """A DICOM file's first bytes, and none for any other file. Its name says nothing, and its preamble is optional."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        start = file.read(META_BYTES)
    bare = start[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008." in start
    return start if start[128:132] == b"DICM" or bare else b""


def storage_class(path: Path) -> str:
    """The end of the first class that a file names, without parsing it. Later ones are what it refers to."""
    named = re.search(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.([\d.]+)", dicom_start(path))
    return named[1].decode() if named else ""


def is_dicom_seg(path: Path) -> bool:
    return storage_class(path) in SEGMENTATION_CLASSES


@contextmanager
def refusing_bad_dicom(source: str) -> Iterator[None]:
    """pydicom converts a value when it is first used, and may then raise anything, or quote the value in a warning."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            yield
        except InputError:
            raise
        except Exception:
            raise InputError(f"{source} has truncated or damaged DICOM data. Copy or export it again.") from None


def read_dataset(path: Path) -> Any:
    """A file's attributes. The pixels stay on the disk until they are asked for."""
    import pydicom

    dataset = pydicom.dcmread(path, defer_size="64 kB", force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def frames_of(path: Path, dataset: Any) -> list[Frame]:
    shared = tuple(dataset.get("SharedFunctionalGroupsSequence") or ())
    own = dataset.get("PerFrameFunctionalGroupsSequence")
    if not own:
        return [Frame(path, dataset, 0, shared)]
    return [Frame(path, dataset, index, (groups, *shared)) for index, groups in enumerate(own)]


def stored_pixels(frames: Sequence[Frame], source: str) -> Iterator[np.ndarray]:
    """Each frame's [row, column] values, before any rescaling."""
    from pydicom.pixels import pixel_array

    with closing(_decoded([frame for frame in frames if frame.is_jpeg])) as decoded:
        others = _with_pixels([frame for frame in frames if not frame.is_jpeg])
        for frame in frames:
            with refusing_bad_dicom(source):
                pixels = next(decoded) if frame.is_jpeg else pixel_array(next(others)[1], index=frame.index, raw=True)
            yield pixels


def _with_pixels(frames: Sequence[Frame]) -> Iterator[tuple[Frame, Any]]:
    """Each frame with its file read afresh, so that only one file's pixels are held at a time."""
    for path, own in groupby(frames, lambda frame: frame.path):
        yield from zip(own, repeat(read_dataset(path)))


def _decoded(frames: Sequence[Frame]) -> Generator[np.ndarray, None, None]:
    """pydicom needs a plugin for each kind of JPEG, and SimpleITK has them all.

    It runs in a process of its own, because damaged data can crash it, and is given the pixels alone.
    """
    with TemporaryDirectory() as folder, Path(folder, "complaints").open("w+b") as complaints:
        for number, (frame, dataset) in enumerate(_with_pixels(frames)):
            _bare_frame(dataset, frame.index).save_as(Path(folder, f"{number}.dcm"), enforce_file_format=True)
        command = [sys.executable, "-c", _DECODER, str(len(frames))]
        paths = os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
        with subprocess.Popen(command, cwd=folder, env=paths, stdout=subprocess.PIPE, stderr=complaints) as decoder:
            assert decoder.stdout
            for frame in frames:
                shape = frame.dataset.Rows, frame.dataset.Columns
                pixels = np.frombuffer(decoder.stdout.read(4 * shape[0] * shape[1]), np.int32).reshape(shape)
                if b"Corrupt JPEG" in Path(folder, "complaints").read_bytes():  # and yet it gives an image
                    raise ValueError("corrupt JPEG data")
                yield pixels


def _bare_frame(dataset: Any, index: int) -> Any:
    import pydicom
    from pydicom.encaps import encapsulate, get_frame

    bare = pydicom.Dataset()
    for keyword in _PIXEL_MODULE.split():
        bare.add(dataset[keyword])
    bare.SOPClassUID, bare.SOPInstanceUID = pydicom.uid.CTImageStorage, "1"
    count = int(dataset.get("NumberOfFrames") or 1)
    bare.add_new("PixelData", "OB", encapsulate([get_frame(dataset.PixelData, index, number_of_frames=count)]))
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    return bare


def normal_of(axes: Vectors) -> Floats:
    normal = np.cross(*axes)
    return normal / np.linalg.norm(normal)


def open_dicom_seg(path: Path) -> LabelImage:
    """Each segment is a layer, with frames only where it has voxels. A label map has one layer for them all."""
    source = path.name
    with refusing_bad_dicom(source):
        dataset = read_dataset(path)
        frames = frames_of(path, dataset)
        places, ijk_to_ras = _seg_grid(frames, source)
        grid = checked_grid(source, [dataset.Columns, dataset.Rows, int(places.max()) + 1], ijk_to_ras)
        is_label_map = dataset.get("SegmentationType") == "LABELMAP"
        numbered = [(_segment_name(item), int(item.SegmentNumber)) for item in dataset.SegmentSequence]
        segments = [StoredSegment(name, *((0, n) if is_label_map else (n, 1))) for name, n in numbered if n]
        owners = [frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames]
        half = float(dataset.get("MaximumFractionalValue") or 1) / 2

    def voxels(layer: int) -> Iterator[np.ndarray]:
        own = {k: f for f, k, owner in zip(frames, places.tolist(), owners, strict=True) if layer in (0, owner)}
        pixels = stored_pixels([own[k] for k in sorted(own)], source)
        nothing = np.zeros(grid.size[0] * grid.size[1], dtype=np.uint8)
        for k in range(grid.size[2]):
            values = next(pixels).ravel() if k in own else nothing
            yield values if is_label_map else (values >= half).view(np.uint8)

    return LabelImage(grid, voxels, segments)


def _seg_grid(frames: list[Frame], source: str) -> tuple[np.ndarray, Floats | None]:
    """Each frame's slice number, and the grid. Empty frames are usually left out, so the step is the smallest."""
    axes, positions = frames[0].axes, [frame.position for frame in frames]
    if not axes.size or any(position.size != 3 for position in positions):
        return np.arange(len(frames)), None
    heights = np.array(positions) @ normal_of(axes)
    low, high = positions[heights.argmin()], positions[heights.argmax()]
    gaps = np.diff(np.sort(heights))
    if not (gaps > SAME_PLACE_MM).any():
        return np.zeros(len(frames), dtype=int), None
    gaps = gaps[gaps > SAME_PLACE_MM]
    count = np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).sum()
    step = (high - low) / count
    places = np.rint((heights - heights.min()) / np.ptp(heights) * count).astype(int)
    if np.abs(low + places[:, None] * step - positions).max() > OFF_GRID * np.linalg.norm(step):
        raise InputError(f"{source} has unevenly spaced slices. Load it in Slicer, and save it as .seg.nrrd.")
    return places, affine([*axes, step], low, LPS_FROM_RAS)


def _segment_name(item: Any) -> str:
    """Its label, or where a program only numbered it, the anatomy that it is coded as."""
    label = str(item.get("SegmentLabel") or "")
    coded = [str(code.get("CodeMeaning") or "") for code in item.get("SegmentedPropertyTypeCodeSequence") or ()]
    return coded[0] if coded and label.strip(" _0123456789").lower() in ("", "segment", "label") else label
