"""The one resize that training, scoring and prediction share."""

from collections.abc import Callable

import cv2
import numpy as np

Size = tuple[int, int]  # width, height
LARGEST_SIDE = 8192  # of a network's input
STAGES = 5  # every encoder halves the picture that often
STRIDE = 2**STAGES


def size_of(array: np.ndarray) -> Size:
    """Of a grey or RGB picture, or of one mask."""
    return array.shape[1], array.shape[0]


def resize(array: np.ndarray, size: Size) -> np.ndarray:
    """Area means when shrinking and bilinear when enlarging; neither shifts the picture."""
    if size_of(array) == size:
        return array
    interpolation = cv2.INTER_AREA if is_downscale(array, size) else cv2.INTER_LINEAR
    return cv2.resize(array, size, interpolation=interpolation)


def is_downscale(array: np.ndarray, size: Size) -> bool:
    """Return whether resizing `array` to `size` enlarges neither axis."""
    return bool(size[0] <= array.shape[1] and size[1] <= array.shape[0])


def resize_channels(array: np.ndarray, size: Size) -> np.ndarray:
    """`resize` for height × width, or for classes × height × width."""
    return resize_layers(array, size, ids=0)


def coverage(mask: np.ndarray, size: Size) -> np.ndarray:
    """How much of each resized pixel is foreground, from 0 to 255; for one class or several."""
    if mask.dtype != bool:
        raise TypeError(f"a mask is boolean, not {mask.dtype}; class numbers cannot be averaged")
    # A cast, not a view: a mask from a 1-bit Pillow image stores True as the byte 255.
    return resize_channels(np.multiply(mask, 255, dtype=np.uint8), size)


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    """A pixel is foreground if over half of it is."""
    return coverage(mask, size) > 127


def resize_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    """For numbers that must not be averaged."""
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def resize_layers(
    layers: np.ndarray,
    size: Size,
    ids: int,
    resize_layer: Callable[[np.ndarray, Size], np.ndarray] = resize,
) -> np.ndarray:
    """Resize the last `ids` layers with `resize_labels`, and the others with `resize_layer`."""
    if layers.ndim == 2:
        return resize_layer(layers, size)
    functions = [resize_layer] * (len(layers) - ids) + [resize_labels] * ids
    return np.stack([function(x, size) for function, x in zip(functions, layers, strict=True)])


def fit_within(size: Size, longest: int) -> Size:
    """The size with its longer side cut to `longest`; never enlarged."""
    scale = min(1.0, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
