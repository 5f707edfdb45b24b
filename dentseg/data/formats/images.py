"""The one reader of radiographs, for training, scoring and prediction alike."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from dentseg.data.formats.decoding import decoding, open_raster, require_size
from dentseg.data.formats.depth import Depths, Picture, to_8bit
from dentseg.data.formats.rasters import grey_values, is_deep_colour
from dentseg.data.formats.tiff import is_deep_negative
from dentseg.data.formats.volumes import NIFTI_SUFFIXES, count_slices, read_slice
from dentseg.errors import UserError

RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".jp2", ".webp", ".gif")
DICOM_SUFFIXES = (".dcm", ".dicom")
IMAGE_SUFFIXES = RASTER_SUFFIXES + DICOM_SUFFIXES + NIFTI_SUFFIXES
# With no preamble, a file starts at an element of the meta or the identifying group.
FIRST_DICOM_ELEMENT = re.compile(
    rb"[\x02\x08]\x00[\x00-\x20]\x00([A-Z]{2}|.\x00\x00\x00)", re.DOTALL
)


def is_dicom(path: Path) -> bool:
    """Also by its content, since DICOM files often have no suffix."""
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    with decoding(path), path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or bool(FIRST_DICOM_ELEMENT.match(start))


def is_image(path: Path) -> bool:
    """A file that cannot be opened counts too, so that it is named with the other bad ones."""
    return (
        path.name.lower().endswith(IMAGE_SUFFIXES) or not os.access(path, os.R_OK) or is_dicom(path)
    )


def without_suffix(name: str) -> str:
    """Drop image suffixes only: a DICOM file named 1.2.840.7 has none."""
    suffix = next((suffix for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)]


def read_picture(path: Path, slice_index: int | None = None, depths: Depths = ()) -> Picture:
    """A file of any known format, or one slice of a volume."""
    if slice_index is not None:
        return read_slice(path, slice_index, depths)
    if is_dicom(path):
        from dentseg.data.formats.dicom import read_dicom  # slow to import

        with decoding(path):
            return read_dicom(path, depths)
    if slices := count_slices(path):
        if slices == 1:
            return read_slice(path, 0, depths)
        raise UserError(
            f"{path} is a volume of {slices} slices, which only task=caries reads. "
            "Save one image a file."
        )
    with open_raster(path) as image:
        return _decoded(path, image, depths)


def picture_of(image: Image.Image, depths: Depths = ()) -> Picture:
    """A PIL image of the caller's, which is left as it is."""
    name = Path(getattr(image, "filename", "") or "The image")
    with decoding(name):
        require_size(name, *image.size)
        if not image.width * image.height:
            raise UserError("The image has no pixels.")
        # A copy has lost the tags of a TIFF, and the file of deep colour.
        needs_file = hasattr(image, "tag_v2") or is_deep_colour(image)
        return _decoded(name, image if needs_file else image.copy(), depths)


def _decoded(path: Path, image: Image.Image, depths: Depths) -> Picture:
    negative = is_deep_negative(image)
    picture = to_8bit(grey_values(path, image), depths)
    return replace(picture, pixels=255 - picture.pixels) if negative else picture


def read_image(path: Path, slice_index: int | None = None, depths: Depths = ()) -> np.ndarray:
    """The pixels alone: upright 8-bit grey."""
    return read_picture(path, slice_index, depths).pixels


def grey_array(array: np.ndarray, depths: Depths = ()) -> np.ndarray:
    """An array of the caller's, treated as a file with those pixels would be."""
    if array.dtype.kind not in "uif" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise UserError(f"An image holds finite numbers; this {array.dtype} array does not.")
    if array.ndim == 3 and array.shape[2] in (3, 4):
        if array.dtype == np.uint8:
            return np.asarray(Image.fromarray(array[..., :3]).convert("L"))
        grey = array[..., :3] @ [0.299, 0.587, 0.114]
        array = grey if array.dtype.kind == "f" else np.rint(grey).astype(array.dtype)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 or not array.size:
        raise UserError(f"An image is height × width, grey or RGB; this has shape {array.shape}.")
    require_size(Path("The image"), *array.shape[::-1])
    return np.ascontiguousarray(to_8bit(array, depths).pixels)
