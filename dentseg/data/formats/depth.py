"""The step from a sensor's values down to 8 bits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

SENSOR_DEPTHS = (8, 10, 12, 14, 16)
MARKER = 65535  # letters are burnt in at full white, whatever the sensor's depth

# Pairs of the depth that an image's values fill, and the depth by which it is then scaled.
# A dim exposure fills fewer bits than its sensor has, and only the rest of its set can tell.
Depths = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Picture:
    """A decoded radiograph, with what its file says of it."""

    pixels: np.ndarray  # uint8, upright, dense tissue bright
    bits: int = 8
    # Whether the values' own range gave the grey scale, and not `bits`. None if the file gave it.
    stretched: bool | None = None
    spacing: tuple[float, float] | None = None  # mm between rows, and between columns
    patient_key: str | None = None  # a digest that groups a patient's files
    # The axes along which the file says that it is not the usual view: head up, right on the left.
    flipped: tuple[int, ...] = ()


def to_8bit(values: np.ndarray, depths: Depths = ()) -> Picture:
    """Scale by the sensor's depth, or by the values' own range where they have no such scale."""
    if values.dtype == np.uint8:
        return Picture(values)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinite values")
    bulk = _without_markers(_without_hot_pixels(values))
    low, high = float(bulk.min()), float(bulk.max())
    if values.dtype.kind == "f" or low < 0:
        return Picture(rescale(values, low, high), 8 * values.itemsize)
    peak = bulk.max(where=bulk != MARKER, initial=0) or high
    bits = _depth_holding(peak) or 32
    if known := next((scale for filled, scale in depths if filled == bits), None):
        if known < bits:
            raise ValueError(f"its values fill {bits} bits, and bit_depth={known} is too few")
        return Picture(rescale(values, 0, 2**known - 1), known, stretched=False)
    full = 2**bits - 1
    if min(high, full) - low >= full / 4 or full == 255 or high == low:
        return Picture(rescale(values, 0, full), bits, stretched=False)
    return Picture(rescale(values, low, min(high, full)), bits, stretched=True)


def depths_of_set(images: Iterable[tuple[int, bool | None]], stated: int | None = None) -> Depths:
    """From each image's `bits` and `stretched`, unless the user has `stated` the sensor's depth.

    A depth that a third of the deep images fill is a sensor's. The next lower one is then a dim
    exposure on that sensor.
    """
    if stated:
        return [(bits, stated) for bits in (*SENSOR_DEPTHS, 32)]
    deep = [image for image in images if image[1] is not None]
    filled = Counter(bits for bits, stretched in deep if not stretched)
    sensors = sorted(bits for bits, count in filled.items() if 3 * count >= len(deep))
    dim = [(bits - 2, bits) for bits in sensors if bits - 2 in set(SENSOR_DEPTHS) - set(sensors)]
    return [(bits, bits) for bits in sensors] + dim


def rescale(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """To 8 bits, with `low` as black and `high` as white."""
    scaled = (values.astype(np.float32) - np.float32(low)) * np.float32(255 / ((high - low) or 1))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _depth_holding(value: float) -> int | None:
    return next((bits for bits in SENSOR_DEPTHS if value < 2**bits), None)


def _white_above(value: float) -> float:
    """That of the least depth which holds the value; past them all, the value itself."""
    return 2**bits - 1 if (bits := _depth_holding(value)) else value


def _without_markers(values: np.ndarray) -> np.ndarray:
    """Less a few pixels far past the others' depth. Metal is no such patch: it has a slope."""
    usual = np.quantile(values.ravel()[::7], 0.99)
    limit = _white_above(usual)
    past = values[values > limit]
    if limit > 255 and past.size and past.min() > 1.25 * limit:
        return values[values <= limit]
    return values


def _without_hot_pixels(values: np.ndarray) -> np.ndarray:
    """The values, but median-filtered if a few isolated pixels would decide their scale."""
    rows = values.reshape(-1, values.shape[-1])
    if min(rows.shape) < 3:
        return values
    median = cv2.medianBlur(np.ascontiguousarray(rows, np.float32), 3)
    low, high = float(median.min()), float(median.max())
    # Real detail lies near its surroundings, or at least within their number of bits.
    reach = (high - low) / 2
    limit = _white_above(high)
    hot = (rows > min(high + 2 * reach, max(limit, high + reach / 4))) | (rows < low - 2 * reach)
    if not 0 < np.count_nonzero(hot) < max(4, rows.size / 100) or high == low:
        return values
    return np.where(hot, median, rows)
