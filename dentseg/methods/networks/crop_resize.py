"""`resize` for training crops: about three times as fast, and equal to within one grey level.

OpenCV's INTER_AREA is not vectorized for fractional scales. The same filter is separable, so it is
applied here as two sparse matrix products. Prediction keeps `resize`, for identical results.
"""

from functools import lru_cache

import cv2
import numpy as np
from scipy.sparse import csr_array

from dentseg.data.resize import Size, is_downscale, resize, size_of


def resize_crop(crop: np.ndarray, size: Size) -> np.ndarray:
    """Resize one uint8 image or coverage layer to `size`."""
    width, height = size
    if not cv2.hasNonZero(crop):  # most images lack most findings
        return np.zeros((height, width), np.uint8)
    crop_width, crop_height = size_of(crop)
    has_integer_scale = crop_width % width == crop_height % height == 0
    if has_integer_scale or not is_downscale(crop, size):
        return resize(crop, size)
    rows = _build_area_weights(crop_height, height) @ crop.astype(np.float32)
    columns = _build_area_weights(crop_width, width) @ cv2.transpose(rows)
    return cv2.transpose(cv2.convertScaleAbs(columns))


@lru_cache(maxsize=1024)  # a matrix takes about 20 bytes per pixel of source_length
def _build_area_weights(source_length: int, target_length: int) -> csr_array:
    """Return the fraction of each target pixel (row) that each source pixel (column) covers."""
    # In units of 1 / target_length source pixels, all pixel edges are integers.
    source_edges = np.arange(source_length + 1, dtype=np.int32) * target_length
    target_edges = np.arange(target_length + 1, dtype=np.int32) * source_length
    edges = np.union1d(source_edges, target_edges)
    weights = (np.diff(edges) / source_length).astype(np.float32)
    row_starts = np.searchsorted(edges, target_edges).astype(np.int32)
    columns = edges[:-1] // target_length
    return csr_array((weights, columns, row_starts), (target_length, source_length))
