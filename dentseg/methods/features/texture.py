"""The restoration paper's enhancement, and grey-level co-occurrence (GLCM) features."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageEnhance
from scipy.special import entr

LEVELS = 64
CROP = (880 / 1504, 1700 / 2775)  # of the height and the width, about the centre
OFFSETS = {0: (0, 1), 45: (-1, 1), 90: (-1, 0), 135: (-1, -1)}  # degrees → (down, right)
STATISTICS = ("contrast", "correlation", "energy", "homogeneity", "entropy")
GLCM_NAMES = tuple(f"{name}_{angle}" for name in STATISTICS for angle in (*OFFSETS, "mean"))


def enhance(
    image: np.ndarray, contrast: float = 1, equalise: bool = True, clahe: bool = True
) -> np.ndarray:
    """The paper's crop, change of contrast, histogram equalisation and CLAHE."""
    height, width = (
        max(1, round(side * share)) for side, share in zip(image.shape, CROP, strict=True)
    )
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    image = image[top : top + height, left : left + width]
    if contrast != 1:
        image = np.asarray(ImageEnhance.Contrast(Image.fromarray(image)).enhance(contrast))
    if equalise:
        image = cv2.equalizeHist(image)
    return cv2.createCLAHE(2.0, (8, 8)).apply(image) if clahe else image


def cooccurrence(levels: np.ndarray, angle: int, count: int = LEVELS) -> np.ndarray:
    """Symmetric counts at distance 1. OpenCV's joint histogram is the fast way to them."""
    down, right = OFFSETS[angle]
    height, width = levels.shape
    first = levels[-down:, max(0, -right) : width - max(0, right)]
    second = levels[: height + down, max(0, right) : width - max(0, -right)]
    if not first.size:
        return np.zeros((count, count))
    counts = cv2.calcHist([first, second], [0, 1], None, [count] * 2, [0, count] * 2).astype(float)
    return np.asarray(counts + counts.T)


def glcm_statistics(counts: np.ndarray) -> np.ndarray:
    """In the order of STATISTICS. Energy is the angular second moment; entropy is in bits."""
    p = counts / max(counts.sum(), 1)
    i, j = np.indices(p.shape)
    mean = (p * i).sum()
    variance = (p * (i - mean) ** 2).sum()
    correlation = (p * (i - mean) * (j - mean)).sum() / variance if variance > 1e-12 else 1.0
    contrast, homogeneity = (p * (i - j) ** 2).sum(), (p / (1 + (i - j) ** 2)).sum()
    return np.array([contrast, correlation, (p**2).sum(), homogeneity, entr(p).sum() / np.log(2)])


def statistics_by_angle(image: np.ndarray) -> np.ndarray:
    """Statistics × angles, of an 8-bit image."""
    levels = image // (256 // LEVELS)
    return np.column_stack([glcm_statistics(cooccurrence(levels, angle)) for angle in OFFSETS])


def glcm_features(image: np.ndarray, *steps: Any) -> np.ndarray:
    """In the order of GLCM_NAMES. `steps` are the settings of `enhance`."""
    by_angle = statistics_by_angle(enhance(image, *steps))
    return np.column_stack([by_angle, by_angle.mean(1)]).ravel()
