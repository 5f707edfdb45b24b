"""Masks saved as pictures: which pixels are foreground, however they were painted."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from dentseg.data.formats.decoding import decoding, open_raster
from dentseg.data.formats.images import is_dicom
from dentseg.data.formats.rasters import grey_values, is_deep_colour
from dentseg.data.formats.tiff import full_pages
from dentseg.data.formats.volumes import count_slices, is_nifti, read_nifti
from dentseg.data.targets import LabelSet, Mask, channels, pixel_digest
from dentseg.errors import UserError
from dentseg.files import write_bytes

FOREGROUND = "foreground"  # the label of a picture that is read as one region
BLURRED = "blurred edges, cut at half"
MARK = "dentseg prediction"
PNG_HEADER = 33  # bytes: the signature and the first chunk
JPEG_NOISE = 3
FAINTEST_JPEG_FOREGROUND = 64
SQUARE = np.ones((3, 3), np.uint8)


@contextmanager
def open_mask(path: Path) -> Iterator[Image.Image]:
    """Upright and with its stored values, from a picture, a DICOM image or one slice of NIfTI."""
    if is_nifti(path) or is_dicom(path):
        with decoding(path):
            if not is_nifti(path):
                from dentseg.data.formats.dicom import read_dicom_mask  # slow to import

                values = read_dicom_mask(path)
            elif count_slices(path) == 1:
                values = read_nifti(path)[0]
            else:
                raise UserError(f"{path} has several slices. Save one mask a file.")
            kind = np.uint8 if values.ndim == 3 else np.float32
            yield Image.fromarray(np.ascontiguousarray(values, kind))
        return
    with open_raster(path) as image:
        if len(full_pages(image)) > 1:
            raise UserError(f"{path} has several pages. Save one mask a file.")
        if is_deep_colour(image):
            yield Image.fromarray(grey_values(path, image))
            return
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def is_lossy(image: Image.Image) -> bool:
    """Such a picture has no exact values."""
    return image.format in ("JPEG", "MPO")


def read_foreground(path: Path) -> tuple[np.ndarray, str]:
    """The foreground, and a few words on how it was stored."""
    with open_mask(path) as image:
        # JPEG keeps brightness at full resolution and colour at half, so brightness has the edges.
        values = np.asarray(image.convert("L")) if is_lossy(image) else ink(image)
        _require_ground(path, values)
        return _from_jpeg(path, values, image) if is_lossy(image) else _from_lossless(path, values)


def read_masks(folder: Path, case: str, labels: LabelSet) -> np.ndarray:
    """The reverse of `write_masks`."""
    masks = np.stack([read_foreground(folder / name)[0] for name in labels.mask_files(case)])
    return masks[0] if labels.is_binary else masks


def write_masks(folder: Path, case: str, masks: np.ndarray, labels: LabelSet) -> None:
    """A picture for each class, at `LabelSet.mask_files`."""
    for name, mask in zip(labels.mask_files(case), channels(masks), strict=True):
        write_mask(folder / name, mask)


def write_mask(path: Path, mask: np.ndarray, predicted: bool = False) -> None:
    """As a PNG of 0 and 255. A `predicted` one says so, wherever it is moved."""
    _write_png(path, mask.astype(np.uint8) * np.uint8(255), predicted and Mask(mask).digest())


def write_predicted_values(path: Path, values: np.ndarray) -> None:
    """An 8-bit PNG that says that it is a prediction, until any of its values changes."""
    _write_png(path, values, pixel_digest(values, values.shape))


def _write_png(path: Path, values: np.ndarray, mark: str | bool) -> None:
    png, chunk = cv2.imencode(".png", values)[1].tobytes(), io.BytesIO()
    if mark:  # spliced in, since Pillow takes several times as long over the pixels
        PngImagePlugin.putchunk(chunk, b"tEXt", f"{MARK}\0{mark}".encode())
    write_bytes(path, png[:PNG_HEADER] + chunk.getvalue() + png[PNG_HEADER:])


def content_digests(path: Path) -> list[str]:
    """What the mark would be for the picture as it is now: as one mask, and as values."""
    with open_mask(path) as image:
        values = ink(image)
    return [Mask(read_foreground(path)[0]).digest(), pixel_digest(values, values.shape)]


def prediction_mark(path: Path) -> str | None:
    """The digest that the mask had when `predict` wrote it; None for any other file."""
    if path.suffix.lower() == ".png":
        with suppress(UserError), open_raster(path) as image:
            return image.info.get(MARK)
    return None


def ink(image: Image.Image) -> np.ndarray:
    """One number a pixel that is lowest where nothing was painted."""
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    if image.mode.startswith(("L", "I", "F")) and not image.has_transparency_data:
        return np.asarray(image)
    red, green, blue, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    colour: np.ndarray = np.max([red, green, blue], axis=0)
    if np.mean(alpha == 0) > 0.25 and image.mode != "P":
        return alpha  # the ground is transparent, so even black is paint
    if image.mode == "P":
        indices = np.asarray(image)
        blacks = np.unique(indices[colour == 0])
        if len(blacks) > 1 or (not len(blacks) and not np.array_equal(red, blue)):
            return indices  # a short palette, or a colour map with no black: 0 is the ground
    return np.where(alpha > 0, colour, 0) if colour[alpha > 0].any() or alpha.all() else alpha


def _require_ground(path: Path, values: np.ndarray) -> None:
    """Most of a mask lies at one end of its range or the other; most of a radiograph does not."""
    low, high = float(values.min()), float(values.max())
    sample, margin = values[::4, ::4], (high - low) / 16
    if np.mean((sample > low + margin) & (sample < high - margin)) > 0.6:
        raise UserError(f"{path} is mostly grey, so it looks like a radiograph and not a mask.")


def _from_lossless(path: Path, values: np.ndarray) -> tuple[np.ndarray, str]:
    low, high = values.min(), values.max()
    if low == high:
        return values > 0, f"all {high:g}"
    half = (float(low) + float(high)) / 2
    faint = (values > low) & (values < half)
    if not faint.any():
        return values > low, f"{low:g} to {high:g}"
    _require_unsmoothed(path, values)
    # A tooth's number fills an area; a blurred edge's values change from pixel to pixel.
    inner = values[:-1, :-1]
    flat = faint[:-1, :-1] & (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    # Thin teeth have little area, but unlike an edge they lead up to nothing brighter.
    crests = faint & (cv2.dilate(values.astype(np.float32), SQUARE) == values)
    if flat.sum() > 0.4 * faint.sum() or (high < 100 and crests.sum() > 0.4 * faint.sum()):
        return values > low, "one value a tooth"
    return values > half, BLURRED


def _require_unsmoothed(path: Path, values: np.ndarray) -> None:
    """One level with soft edges can be cut at half. Several cannot: each has a half of its own."""
    levels = values.astype(np.float32)
    low, high = float(levels.min()), float(levels.max())
    brightest, darkest = cv2.dilate(levels, SQUARE), cv2.erode(levels, SQUARE)
    rim = (levels > low) & (darkest == low)
    between = (levels > low + (high - low) / 10) & (levels < high - (high - low) / 10)
    plateaus = np.count_nonzero(between & (brightest == darkest))
    if np.mean(brightest[rim] > levels[rim]) > 0.5 and plateaus > 0.05 * np.sum(levels > low):
        raise UserError(
            f"{path} has several values whose edges were smoothed, as by resizing, which mixes "
            "them. Export it again, or resize it by nearest neighbour."
        )


def _from_jpeg(path: Path, values: np.ndarray, image: Image.Image) -> tuple[np.ndarray, str]:
    peak = int(values.max())
    if peak <= JPEG_NOISE and not 0.01 < np.mean(values > 0) < 0.9:
        return np.zeros(values.shape, bool), "JPEG, empty"
    level = float(np.median(values[values > peak // 2]))
    cut = 127 if level > 240 else level / 2
    mask = values > cut
    faint = peak < FAINTEST_JPEG_FOREGROUND and np.asarray(image).max() < FAINTEST_JPEG_FOREGROUND
    # Ringing is thin. Whole areas under the cut are teeth in a darker shade.
    darker = cv2.erode(((values > 15) & ~mask).astype(np.uint8), np.ones((7, 7), np.uint8))
    if faint or np.count_nonzero(darker) > 0.01 * np.count_nonzero(mask):
        raise UserError(
            f"{path} is a JPEG with dark labels, which compression mixes with the ground. "
            "Export the masks as PNG."
        )
    inside = cv2.erode(mask.astype(np.uint8), np.ones((7, 7), np.uint8))[::3, ::3] > 0
    shades = np.asarray(image)[::3, ::3][inside]
    if len(shades) and _compute_intensity_range(shades) > 64:
        raise UserError(
            f"{path} is a JPEG with several shades or colours, which may be several classes. "
            "Export the masks as PNG."
        )
    return mask, "JPEG, cut at half"


def _compute_intensity_range(pixels: np.ndarray) -> float:
    """Return the widest span from the 2nd to the 98th percentile in any channel."""
    percentiles: np.ndarray = np.percentile(pixels, [2, 98], axis=0)
    return float((percentiles[1] - percentiles[0]).max())
