"""What an image looks like, in numbers that need no model.

Stored limits are of these numbers, so what they compute must never change.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from dentseg.data.resize import resize
from dentseg.data.splits.signatures import without_padding

WORKING, SMALL, GRID = (256, 128), (128, 64), (8, 4)
LAYOUT_FEATURES = 25 * GRID[0] * GRID[1]
PAPER = 245  # a grey level
PATCH = 256  # pixels a side, in the image's middle


@dataclass(frozen=True)
class Appearance:
    """An image's contrast, noise and sharpness, and a small copy of it."""

    small: np.ndarray
    contrast: float  # the SD of its grey values
    noise: float  # the SD between neighbouring pixels, as a share of the contrast
    sharpness: float  # of fine detail, as a share of coarse detail

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        height, width = image.shape
        step = 1 + max(image.shape) // PATCH
        contrast, small = float(image[::step, ::step].std()), resize(image, WORKING)
        top, left = (max(0, (side - PATCH) // 2) for side in (height, width))
        patch = image[top : top + PATCH, left : left + PATCH].astype(np.float32)
        # Immerkær's kernel cancels slopes, and multiplies white noise by 6.
        kernel = np.array([1, -2, 1], np.float32)
        residue = cv2.sepFilter2D(patch, -1, kernel, kernel)
        noise = 1.4826 * float(np.median(np.abs(residue))) / 6
        grey = small.astype(np.float32)
        blurred = [cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.6, 1.2, 4)]
        fine, coarse = (float(np.abs(band).mean()) for band in np.diff(blurred, axis=0))
        return cls(small, contrast, noise / max(contrast, 1), fine / max(coarse, 1e-3))


def layout_features(image: np.ndarray) -> np.ndarray:
    """For each cell of a grid: its brightness, and its edges and ridges by sign and direction.

    The signs tell an inverted or a turned image. Equalising takes out a device's tone.
    """
    small = resize(_without_frame(resize(np.ascontiguousarray(image), WORKING)), SMALL)
    grey = cv2.equalizeHist(small).astype(np.float32) / 255
    cells = [_by_cell(grey) / 2]
    for sigma in (0.8, 2.0):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        across, down = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        usual = cv2.GaussianBlur(cv2.magnitude(across, down), (0, 0), 6) + 0.02
        ridges = (smooth - cv2.GaussianBlur(smooth, (0, 0), 2 * sigma)) * 8 / sigma / usual
        edges = cv2.merge([across, down, (across + down) * 0.7, (across - down) * 0.7])
        edges = edges / usual[..., None]
        for signed in (edges, -edges, cv2.merge([ridges, -ridges, ridges - 1, -ridges - 1])):
            cells.append(np.sqrt(_by_cell(np.maximum(signed, 0))))
    return np.concatenate(cells)


def _without_frame(image: np.ndarray) -> np.ndarray:
    """Less any flat border, and a printout's white one with its caption."""
    rows, columns = (np.flatnonzero((image > PAPER).mean(axis) < 0.5) for axis in (1, 0))
    if min(len(rows) / image.shape[0], len(columns) / image.shape[1]) > 0.5:
        image = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return without_padding(image)


def _by_cell(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, GRID, interpolation=cv2.INTER_AREA).ravel()
