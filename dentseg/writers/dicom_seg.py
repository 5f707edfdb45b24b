"""Masks as DICOM Segmentation objects. These alone of all outputs hold the patient's details."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dentseg.data.cases import Case
from dentseg.data.formats.images import is_dicom
from dentseg.data.overlays import class_colour
from dentseg.data.targets import TEETH, Instances, channels
from dentseg.data.teeth.notation import PRIMARY, Notation, in_notation, is_tooth, is_upper, place
from dentseg.errors import UserError, shortlist
from dentseg.files import digest
from dentseg.methods.numbering.prediction import Numbering
from dentseg.terminal import say
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder

if TYPE_CHECKING:
    from dentseg.writers.dicom_dataset import Segment

# The standard lets these be empty, and anonymisers leave them out.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
POSITIONS = ("central", "lateral", "canine", "first premolar", "second premolar")
MOLARS = ("first molar", "second molar", "third molar")
# pydicom raises OSError for a value that its VR cannot encode.
HEADER_ERRORS = (AttributeError, KeyError, OSError, TypeError, ValueError)


@dataclass
class DicomSegWriter(Writer):
    """`dicom/<case>.dcm` for each DICOM input, with a coded segment for each tooth or class."""

    notation: Notation

    def check(self, cases: Sequence[Case]) -> None:
        others = [case.name for case in cases if not _is_dicom(case.image)]
        if len(others) == len(cases):
            raise UserError("dicom_seg=true needs DICOM inputs, and none is one. Leave it out.")
        if others:
            say(f"Not DICOM files, so they get no DICOM Segmentation: {shortlist(others)}.")

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        from dentseg.writers.dicom_dataset import build_segmentation  # slow to import

        case = predicted.case
        if not is_dicom(case.image):
            return
        segments = [
            _build_segment(index, label, mask, self.notation)
            for index, (label, mask) in enumerate(_segments(predicted))
        ]
        content = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"):  # they would quote the patient's details
                segmentation = build_segmentation(_source(case.image), segments)
                segmentation.save_as(content, enforce_file_format=True)
        except HEADER_ERRORS as error:  # and so might these
            raise UserError(
                f"{case.image} has a header that a DICOM Segmentation cannot refer to "
                f"({type(error).__name__}). Predict it without dicom_seg."
            ) from None
        with output.writing(f"dicom/{case.name}.dcm", case.image) as path:
            path.write_bytes(content.getbuffer())


def tooth_code(number: str) -> Any:
    """SNOMED's code for an FDI number, from the standard's context groups 4018 and 4019."""
    from pydicom.sr.codedict import codes

    group = codes.cid4019 if number in PRIMARY else codes.cid4018
    position = (POSITIONS[: 3 if number in PRIMARY else 5] + MOLARS)[int(number[1]) - 1]
    jaw = "maxillary" if is_upper(number) else "mandibular"
    words = f"{jaw} {'left' if place(number) > 0 else 'right'} {position} "
    (code,) = (code for code in group.concepts.values() if words in code.meaning.lower())
    return code


def _is_dicom(path: Path) -> bool:
    try:
        return is_dicom(path)
    except UserError:  # named when it is read
        return True


def _segments(predicted: PredictedCase) -> list[tuple[str, np.ndarray]]:
    """An object needs one at least, so a toothless mouth gets an empty one."""
    found = predicted.prediction
    if not isinstance(found, Numbering):
        return list(zip(predicted.labels.names, channels(found.mask), strict=True))
    mouth: Instances = found.mouth
    labels = list(dict.fromkeys(item.label for item in mouth.items)) or TEETH.names
    return [(label, mouth.mask(label)) for label in labels]


def _source(path: Path) -> Any:
    import pydicom
    from pydicom.valuerep import DA, TM

    file = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        setattr(file, keyword, file.get(keyword) or file.file_meta.get(f"MediaStorage{keyword}"))
        if not file.get(keyword):
            raise UserError(f"{path} has no {keyword}, so no DICOM Segmentation can refer to it.")
    for keyword in MAY_BE_EMPTY:
        setattr(file, keyword, file.get(keyword, ""))
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        own = pydicom.uid.generate_uid(entropy_srcs=[keyword, file.SOPInstanceUID])
        setattr(file, keyword, file.get(keyword) or own)
    file.PatientSex = sex if (sex := str(file.PatientSex).upper()) in ("M", "F", "O") else ""
    for keyword, kind in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            setattr(file, keyword, str(kind(re.sub("[-:]", "", str(file.get(keyword)))) or ""))
        except ValueError:  # such as an anonymiser's 00000000
            setattr(file, keyword, "")
    file.decode()  # so that its text can be written as UTF-8, as the classes' names need
    return file


def _build_segment(index: int, label: str, mask: np.ndarray, notation: Notation) -> "Segment":
    from pydicom.sr.codedict import codes
    from pydicom.sr.coding import Code

    from dentseg.writers.dicom_dataset import Segment

    # A long string holds 64 bytes, and no backslash.
    text = in_notation(label, notation).replace("\\", "/").encode()[:64].decode(errors="ignore")
    category = codes.SCT.AnatomicalStructure
    if is_tooth(label):
        property_type = tooth_code(label)
    elif label in TEETH.names:
        property_type = codes.SCT.Tooth
    else:  # the user's own class has no code but its name
        category = codes.SCT.SpatialAndRelationalConcept
        property_type = Code(digest(label)[:16], "99DENTSEG", text)
    return Segment(text, category, property_type, class_colour(index), mask)
