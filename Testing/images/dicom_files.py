"""DICOM files of a made-up patient."""

import numpy as np
from pydicom import Dataset, uid

IDENTITY = {"PatientName": "Example^Synthetic", "PatientID": "ID-471108", "StudyDate": "20010203"}
STUDY, FRAME = uid.generate_uid(), uid.generate_uid()


def ct_slices(hu, ijk_to_ras, slope=1, intercept=-1024, **attributes):
    """A dataset for each plane of a [k, j, i] array."""
    i, j, k, origin = np.asarray(ijk_to_ras)[:3].T * [-1, -1, 1]
    spacing, series = np.linalg.norm([j, i], axis=1), uid.generate_uid()
    slices = []
    for number, plane in enumerate(hu):
        dataset = Dataset()
        dataset.set_pixel_data(np.rint((plane - intercept) / slope).astype("i2"), "MONOCHROME2", 16)
        values = {
            **IDENTITY,
            **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyTime"), ""),
            "SOPClassUID": uid.CTImageStorage,
            "StudyInstanceUID": STUDY,
            "FrameOfReferenceUID": FRAME,
            "SeriesInstanceUID": series,
            "SeriesNumber": 2,
            "SeriesDescription": "Chest of Example, 20010203",
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "ImagePositionPatient": (origin + number * k).round(5).tolist(),
            "ImageOrientationPatient": np.append(i / spacing[1], j / spacing[0]).round(7).tolist(),
            "PixelSpacing": spacing.round(6).tolist(),
            "SliceThickness": round(float(np.linalg.norm(k)), 2),
            "ConvolutionKernel": "B45f",
            "RescaleSlope": slope,
            "RescaleIntercept": intercept,
        }
        dataset.update(values | attributes)
        slices.append(dataset)
    return slices


def write_slices(folder, slices):
    """Under names that tell nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    for number, dataset in zip(np.random.default_rng(0).permutation(len(slices)), slices, strict=True):
        dataset.save_as(folder / f"IM{first + number}", enforce_file_format=True)
    return folder


def write_seg(path, labels, slices, names, kind="BINARY"):
    from highdicom import seg
    from pydicom.sr.codedict import codes

    segments = [
        seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, name in enumerate(names, start=1)
    ]
    made_by = {"manufacturer": "-", "manufacturer_model_name": "-", "software_versions": "1"}
    numbers = {"series_number": 9, "instance_number": 1, "device_serial_number": "1"}
    uids = {"series_instance_uid": uid.generate_uid(), "sop_instance_uid": uid.generate_uid()}
    seg.Segmentation(slices, labels, kind, segments, **made_by, **numbers, **uids).save_as(path)
    return path
