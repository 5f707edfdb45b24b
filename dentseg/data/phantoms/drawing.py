"""Brushes that both kinds of phantom use."""

import cv2
import numpy as np

SUBPIXEL_BITS = 4


def fill(canvas: np.ndarray, outline: np.ndarray, value: float = 1.0) -> np.ndarray:
    """Paint a polygon in place, at sub-pixel precision."""
    vertices = np.rint(outline * 2**SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(canvas, [vertices], (value,), shift=SUBPIXEL_BITS)


def blur(canvas: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian, with `sigma` in pixels."""
    return cv2.GaussianBlur(canvas, (0, 0), sigma)


def mottle(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """Noise of unit variance whose blobs are about `grain` pixels wide."""
    noise = blur(rng.standard_normal(shape, np.float32), grain)
    return np.asarray(noise / noise.std())
