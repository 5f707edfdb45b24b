"""DICOM as a viewer shows it: modality LUT, VOI LUT or window, then MONOCHROME1's inversion."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_windowing
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, SegmentationStorage

from dentseg.data.formats.decoding import patient_key, require_size
from dentseg.data.formats.depth import Depths, Picture, rescale, to_8bit
from dentseg.data.formats.images import grey_array
from dentseg.errors import UserError

# Writers leave these present but empty, which means the same as absent.
OPTIONAL = (
    "RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "VOILUTSequence", "WindowCenter",
    "WindowWidth", "VOILUTFunction", "NumberOfFrames", "PixelPaddingValue",
    "PixelPaddingRangeLimit", "PresentationLUTShape",
)  # fmt: skip
SHAPES = {"MONOCHROME1": "INVERSE", "MONOCHROME2": "IDENTITY"}  # the one that goes with each


def read_dicom(path: Path, depths: Depths = ()) -> Picture:
    """One frame, with its pixel spacing and a digest of its patient id."""
    file, stored = _decoded(path)
    photometric, shape = file.PhotometricInterpretation, file.get("PresentationLUTShape")
    if shape in SHAPES.values() and shape != SHAPES.get(photometric, shape):
        raise UserError(
            f"{path} has PhotometricInterpretation {photometric} but PresentationLUTShape {shape}, "
            "so viewers differ on which way round it is. Correct one, or export it as PNG."
        )
    # Left undecoded, since pydicom quotes a malformed value in a warning.
    patient = (getattr(file.get_item("PatientID"), "value", None) or b"").strip(b" \0")
    return replace(
        _displayed(file, stored, depths),
        spacing=_spacing(file),
        flipped=_flipped(file),
        patient_key=patient_key(patient.decode("latin-1")) if patient else None,
    )


def read_dicom_mask(path: Path) -> np.ndarray:
    """The stored values of a mask that was saved as a plain DICOM image."""
    file, stored = _decoded(path)
    return (
        apply_color_lut(stored, file)
        if file.PhotometricInterpretation == "PALETTE COLOR"
        else stored
    )


def _decoded(path: Path) -> tuple[pydicom.Dataset, np.ndarray]:
    file = pydicom.dcmread(path, defer_size="1 MB", force=True)  # it may have no preamble
    if "Rows" not in file:
        raise UserError(f"{path} is a DICOM file with no image. Move it, or exclude it by name.")
    if file.get("SOPClassUID") == SegmentationStorage:
        raise UserError(f"{path} is a DICOM Segmentation. Export the masks as PNG or NIfTI.")
    require_size(path, file.Columns, file.Rows)
    for keyword in OPTIONAL:
        if keyword in file and _is_void(file, keyword):
            del file[keyword]
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise UserError(f"{path} holds several frames. Save it as NIfTI, or one file a frame.")
    if "TransferSyntaxUID" not in file.file_meta:
        implicit = file.original_encoding[0]
        file.file_meta.TransferSyntaxUID = (
            ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
        )
    try:
        return file, file.pixel_array
    except (NotImplementedError, RuntimeError) as error:
        raise UserError(
            f"{path} is compressed as “{file.file_meta.TransferSyntaxUID.name}”, which no "
            "installed codec decodes. Install pylibjpeg[all], or export it uncompressed."
        ) from error


def _is_void(file: pydicom.Dataset, keyword: str) -> bool:
    try:
        element = file[keyword]
        if element.is_empty or element.VR not in ("DS", "IS"):
            return bool(element.is_empty)
        number = float(np.ravel(element.value)[0])
    except ValueError:  # text in place of a number
        return True
    return not np.isfinite(number) or (
        number == 0 and keyword not in ("RescaleIntercept", "WindowCenter")
    )


def _spacing(file: pydicom.Dataset) -> tuple[float, float] | None:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
        with suppress(ValueError, TypeError):
            rows, columns = np.broadcast_to(np.array(file.get(keyword), float), 2).tolist()
            if 0 < rows < np.inf and 0 < columns < np.inf:
                return rows, columns
    return None


def _flipped(file: pydicom.Dataset) -> tuple[int, ...]:
    """In the usual view, rows run to the patient's left and columns to the feet."""
    across = down = ""
    with suppress(ValueError, TypeError):
        leftwards, _, _, _, _, headwards = map(float, file.get("ImageOrientationPatient"))
        across, down = "R" * (leftwards < -0.5), "H" * (headwards > 0.5)
    with suppress(ValueError, TypeError):
        along_row, down_column = (str(word).upper()[:1] for word in file.get("PatientOrientation"))
        across = along_row if along_row in ("L", "R") else across
        down = down_column if down_column in ("F", "H") else down
    return (0,) * (down == "H") + (1,) * (across == "R")


def _displayed(file: pydicom.Dataset, stored: np.ndarray, depths: Depths) -> Picture:
    bits = file.get("BitsStored") or 8 * stored.itemsize
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, file)
    if stored.ndim == 3:
        return Picture(grey_array(stored), bits)

    inverted, padding = file.PhotometricInterpretation == "MONOCHROME1", _padding(file, stored)
    if padding.any() and not padding.all():  # or the padding's value would set the grey scale
        darkest = stored[~padding].max() if inverted else stored[~padding].min()
        stored = np.where(padding, darkest, stored)
    slope = float(file.get("RescaleSlope", 1))
    if has_table := "ModalityLUTSequence" in file:
        values = _looked_up(stored, file.ModalityLUTSequence[0])[0]
    else:
        values = stored * slope + float(file.get("RescaleIntercept", 0))

    if "VOILUTSequence" in file:
        entries, white = _looked_up(values, file.VOILUTSequence[0])
        picture = Picture(rescale(entries, 0, white), bits)
    elif "WindowWidth" in file and "WindowCenter" in file and np.ravel(file.WindowWidth)[0] > 0:
        picture = Picture(_windowed(values, file), bits)
    elif inverted and stored.dtype.kind == "u" and slope > 0 and not has_table:
        white = 2 ** min(bits, to_8bit(stored).bits) - 1  # BitsStored may overstate the depth
        picture, inverted = to_8bit((white - stored.astype(np.int32)).clip(0), depths), False
    else:
        picture = to_8bit(values if has_table or slope < 0 else stored, depths)
    shown = 255 - picture.pixels if inverted else picture.pixels
    return replace(picture, pixels=np.where(padding, np.uint8(0), shown))


def _padding(file: pydicom.Dataset, stored: np.ndarray) -> np.ndarray:
    prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(stored.dtype.name, "")
    if (first := file.get(f"{prefix}PixelPaddingValue")) is None:
        return np.isnan(stored)
    # The cast mends a negative value that was written as unsigned.
    ends = np.array([first, file.get(f"{prefix}PixelPaddingRangeLimit", first)]).astype(
        stored.dtype
    )
    return np.asarray((stored >= ends.min()) & (stored <= ends.max()) | np.isnan(stored))


def _looked_up(values: np.ndarray, table: Any) -> tuple[np.ndarray, int]:
    """The table's entries for the values, and its white.

    pydicom indexes an 8-bit table with 8 bits, and trusts a depth that CR readers misstate.
    """
    count, first, bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        entries = np.frombuffer(entries, "<u2" if len(entries) >= 2 * (count or 2**16) else "u1")
    entries = np.atleast_1d(entries)
    first -= 2**16 * (first >= 2**15 and values.min() < 0)
    filled = int(entries.max()).bit_length()
    bits = bits if bits - 1 <= filled <= bits else filled
    return entries[(np.rint(values) - first).clip(0, len(entries) - 1).astype(int)], 2**bits - 1


def _windowed(values: np.ndarray, file: pydicom.Dataset) -> np.ndarray:
    if file.get("VOILUTFunction", "LINEAR") not in ("LINEAR", "LINEAR_EXACT", "SIGMOID"):
        del file.VOILUTFunction
    if "BitsStored" not in file:  # float pixels, which pydicom's window does not expect
        file.BitsStored, file.PixelRepresentation = 16, 0
    if np.ravel(file.WindowWidth)[0] < 1 and file.get("VOILUTFunction", "LINEAR") == "LINEAR":
        file.VOILUTFunction = "LINEAR_EXACT"  # the only line that takes so narrow a window
    with np.errstate(over="ignore"):
        black, white = apply_windowing(np.array([-1e12, 1e12]), file)
    return rescale(apply_windowing(values, file), black, white)
