"""Build a binary DICOM Segmentation dataset (PS3.3 A.51) for one single-frame image.

This uses pydicom alone, because highdicom depends on pyjpegls, which needs a C++ compiler on
Python 3.14.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.tag import Tag

from dentseg.version import __version__

SERIES_NUMBER = 900  # after the source's in a viewer's list
# The attributes of the Patient and Study entities: these groups, and these keywords from others.
PATIENT_GROUP = 0x0010
CLINICAL_TRIAL_GROUP = 0x0012  # which also records de-identification
TRIAL_SERIES_PREFIXES = ("ClinicalTrialSeries", "ClinicalTrialCoord", "IssuerOfClinicalTrialSeries")
STUDY_KEYWORDS = frozenset({
    "AccessionNumber", "AdmissionID", "AdmittingDiagnosesCodeSequence",
    "AdmittingDiagnosesDescription", "ConsultingPhysicianIdentificationSequence",
    "ConsultingPhysicianName", "IssuerOfAccessionNumberSequence", "IssuerOfAdmissionIDSequence",
    "IssuerOfServiceEpisodeIDSequence", "NameOfPhysiciansReadingStudy", "PatientState",
    "PhysiciansOfRecord", "PhysiciansOfRecordIdentificationSequence",
    "PhysiciansReadingStudyIdentificationSequence", "ProcedureCodeSequence",
    "ReasonForPerformedProcedureCodeSequence", "ReasonForVisit", "ReasonForVisitCodeSequence",
    "ReferencedPatientSequence", "ReferencedStudySequence",
    "ReferringPhysicianIdentificationSequence", "ReferringPhysicianName", "RequestingService",
    "RequestingServiceCodeSequence", "ServiceEpisodeDescription", "ServiceEpisodeID", "StudyDate",
    "StudyDescription", "StudyID", "StudyInstanceUID", "StudyTime",
})  # fmt: skip


@dataclass(frozen=True)
class Segment:
    """One class or tooth, with a boolean `mask` of the source image's shape."""

    label: str
    category: Code
    property_type: Code
    rgb_color: Sequence[int]
    mask: np.ndarray


def build_segmentation(source: Dataset, segments: Sequence[Segment]) -> Dataset:
    """Return a Segmentation in a new series of the study of `source`, whose text is decoded."""
    now = datetime.now()
    dataset = _build_item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.SegmentationStorage,
        SOPInstanceUID=uid.generate_uid(),
        InstanceNumber=1,
        Modality="SEG",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription="dentseg, for research only",
        Manufacturer="dentseg",
        ManufacturerModelName="dentseg",
        DeviceSerialNumber="none",
        SoftwareVersions=__version__,
        ImageType=["DERIVED", "PRIMARY"],
        ContentLabel="DENTSEG",
        ContentDescription="",
        PresentationLUTShape="IDENTITY",
        SegmentationType="BINARY",
        SegmentSequence=[_describe_segment(*item) for item in enumerate(segments, 1)],
    )
    dataset.InstanceCreationDate = dataset.ContentDate = now.strftime("%Y%m%d")
    dataset.InstanceCreationTime = dataset.ContentTime = now.strftime("%H%M%S.%f")
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    _copy_source_attributes(source, dataset)
    _add_frames(source, segments, dataset)
    return dataset


def _copy_source_attributes(source: Dataset, dataset: Dataset) -> None:
    for element in source:
        in_group = element.tag.group in (PATIENT_GROUP, CLINICAL_TRIAL_GROUP) and element.keyword
        describes_series = element.keyword.startswith(TRIAL_SERIES_PREFIXES)
        if element.keyword in STUDY_KEYWORDS or (in_group and not describes_series):
            dataset.add(element)
    dataset.PatientOrientation = source.get("PatientOrientation", "")
    dataset.LossyImageCompression = source.get("LossyImageCompression") or "00"
    for keyword in ("LossyImageCompressionRatio", "LossyImageCompressionMethod"):
        if dataset.LossyImageCompression == "01" and keyword in source:
            dataset.add(source[keyword])
    dataset.SourceImageSequence = [_build_reference(source)]
    dataset.ReferencedSeriesSequence = [
        _build_item(
            SeriesInstanceUID=source.SeriesInstanceUID,
            ReferencedInstanceSequence=[_build_reference(source)],
        )
    ]
    shared_groups = Dataset()
    if source.get("PixelSpacing"):
        measures = _build_item(PixelSpacing=source.PixelSpacing)
        if source.get("SliceThickness"):  # type 1C, so it may not be empty
            measures.SliceThickness = source.SliceThickness
        shared_groups.PixelMeasuresSequence = [measures]
    dataset.SharedFunctionalGroupsSequence = [shared_groups]


def _add_frames(source: Dataset, segments: Sequence[Segment], dataset: Dataset) -> None:
    """Add a frame for each non-empty segment, or for every segment if all are empty."""
    masks = {number: segment.mask for number, segment in enumerate(segments, 1)}
    masks = {number: mask for number, mask in masks.items() if mask.any()} or masks
    frames = np.stack(list(masks.values()))
    if frames.shape[1:] != (source.Rows, source.Columns):
        raise ValueError(f"The masks' shape {frames.shape[1:]} is not the source's Rows, Columns.")
    overlaps = np.count_nonzero(frames) > np.count_nonzero(frames.any(axis=0))
    organization_uid = uid.generate_uid()
    dimension = _build_item(
        DimensionOrganizationUID=organization_uid,
        DimensionIndexPointer=Tag("ReferencedSegmentNumber"),
        FunctionalGroupPointer=Tag("SegmentIdentificationSequence"),
        DimensionDescriptionLabel="Referenced Segment Number",
    )
    attributes = _build_item(
        SegmentsOverlap="YES" if overlaps else "NO",
        DimensionOrganizationSequence=[_build_item(DimensionOrganizationUID=organization_uid)],
        DimensionIndexSequence=[dimension],
        PerFrameFunctionalGroupsSequence=[
            _describe_frame(source, ordinal, number) for ordinal, number in enumerate(masks, 1)
        ],
        NumberOfFrames=len(frames),
        Rows=source.Rows,
        Columns=source.Columns,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    dataset.update(attributes)
    # Frames are not padded to whole bytes. pydicom pads the element to an even length.
    dataset.add_new("PixelData", "OB", np.packbits(frames, bitorder="little").tobytes())


def _describe_frame(source: Dataset, ordinal: int, segment_number: int) -> Dataset:
    reference = _build_reference(source)
    reference.SpatialLocationsPreserved = "YES"
    purpose = codes.DCM.SourceImageForImageProcessingOperation
    reference.PurposeOfReferenceCodeSequence = [_build_code(purpose)]
    derivation = _build_item(
        SourceImageSequence=[reference],
        DerivationCodeSequence=[_build_code(Code("113076", "DCM", "Segmentation"))],
    )
    return _build_item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[_build_item(DimensionIndexValues=ordinal)],
        SegmentIdentificationSequence=[_build_item(ReferencedSegmentNumber=segment_number)],
    )


def _describe_segment(segment_number: int, segment: Segment) -> Dataset:
    algorithm = _build_item(
        AlgorithmFamilyCodeSequence=[_build_code(codes.DCM.ArtificialIntelligence)],
        AlgorithmName="dentseg",
        AlgorithmVersion=__version__,
    )
    return _build_item(
        SegmentNumber=segment_number,
        SegmentLabel=segment.label,
        SegmentedPropertyCategoryCodeSequence=[_build_code(segment.category)],
        SegmentedPropertyTypeCodeSequence=[_build_code(segment.property_type)],
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName="dentseg",
        SegmentationAlgorithmIdentificationSequence=[algorithm],
        RecommendedDisplayCIELabValue=_encode_cielab(segment.rgb_color),
    )


def _encode_cielab(rgb_color: Sequence[int]) -> list[int]:
    """Scale L from 0 to 100, and a and b from -128 to 127, to 16 bits (PS3.3 C.10.7.1.1)."""
    lab = cv2.cvtColor(np.array([[rgb_color]], np.float32) / 255, cv2.COLOR_RGB2Lab)[0, 0]
    scaled = np.add(lab, [0, 128, 128]) / [100, 255, 255] * 0xFFFF
    return scaled.round().astype(int).tolist()


def _build_reference(source: Dataset) -> Dataset:
    return _build_item(
        ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID
    )


def _build_code(code: Code) -> Dataset:
    return _build_item(
        CodeValue=code.value,
        CodingSchemeDesignator=code.scheme_designator,
        CodeMeaning=code.meaning,
    )


def _build_item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
