"""Examples of what a model should and should not accept, made from one training image."""

import cv2
import numpy as np

from dentseg.data.resize import resize, size_of
from dentseg.methods.doubt.appearance import WORKING, layout_features
from dentseg.methods.doubt.limits import FAULTS

type Random = np.random.Generator
ORDINARY_COPIES, DISTORTED_COPIES = 10, 2


def examples(image: np.ndarray, seed: int) -> np.ndarray:
    """A row for each: its kind, as in FAULTS, and its features. The first is as it is."""
    random, small = np.random.default_rng(seed), resize(image, WORKING)
    kinds = [0] * ORDINARY_COPIES + [*range(1, len(FAULTS))] * DISTORTED_COPIES
    made = [(kind, _distorted(_reframed(small, random), kind, random)) for kind in kinds]
    rows = [np.r_[kind, layout_features(one)] for kind, one in [(0, small), *made]]
    return np.array(rows, np.float16)


def _distorted(image: np.ndarray, kind: int, random: Random) -> np.ndarray:
    if kind in (5, 6):
        return _turned(image, random.uniform(20, 60) * (-1) ** kind, cv2.BORDER_CONSTANT)
    if kind in (7, 8):
        return _fragment(image, random) if kind == 7 else _blobs(random)
    return (image, 255 - image, image[::-1], np.rot90(image), np.rot90(image, 3))[kind]


def _reframed(image: np.ndarray, random: Random) -> np.ndarray:
    """As another device or another crop might show the same mouth."""
    image, (width, height) = image[:, :: random.choice([-1, 1])], size_of(image)
    if (choice := random.random()) < 0.6:
        side = random.uniform(0, 0.22 if choice < 0.25 else 0.1)
        left, right = side * random.uniform(0.7, 1, 2)
        top, bottom = random.uniform(0, [1.4 * side + 0.1, 0.7 * side + 0.1])
        image = _cropped(image, left, top, 1 - right, 1 - bottom)
    elif choice < 0.9:
        top, bottom, side = random.uniform(0, [0.25 * height, 0.3 * height, 0.08 * width])
        image = np.pad(image, np.array([[top, bottom], [side, side]], int), "reflect")
    image = np.ascontiguousarray(image)
    if random.random() < 0.5:
        image = cv2.createCLAHE(random.uniform(1, 4), (8, 4)).apply(image)
    if random.random() < 0.3:
        image = _turned(image, random.uniform(-8, 8), cv2.BORDER_REFLECT)
    return image


def _fragment(image: np.ndarray, random: Random) -> np.ndarray:
    """A part of one of its edges."""
    depth, length = random.uniform(0.15, 0.3), random.uniform(0.3, 1)
    start = random.uniform(0, 1 - length)
    boxes = [
        (start, 0, start + length, depth),
        (start, 1 - 0.7 * depth, start + length, 1),
        (0, start, 0.9 * depth, start + length),
        (1 - 0.9 * depth, start, 1, start + length),
    ]
    return _cropped(image, *boxes[random.integers(4)])


def _blobs(random: Random) -> np.ndarray:
    """Clouds with ellipses on them, which stand in for all that is no radiograph."""
    octaves = (
        cv2.resize(random.normal(size=(n, 2 * n)), WORKING, interpolation=cv2.INTER_CUBIC)
        / n ** random.uniform(0.3, 1.2)
        for n in (2, 4, 8, 16, 32, 64)
    )
    clouds = np.asarray(sum(octaves))
    picture = (255 * (clouds - clouds.min()) / np.ptp(clouds)).astype(np.uint8)
    for _ in range(random.integers(25)):
        x, y, long, short, angle, grey = random.integers(3, [*WORKING, 70, 50, 180, 256]).tolist()
        cv2.ellipse(picture, (x, y), (long, short), angle, 0, 360, (grey,), cv2.FILLED)
    return picture


def _cropped(image: np.ndarray, left: float, top: float, right: float, bottom: float) -> np.ndarray:
    x0, y0, x1, y1 = np.multiply([left, top, right, bottom], size_of(image) * 2).astype(int)
    return image[y0:y1, x0:x1]


def _turned(image: np.ndarray, degrees: float, border: int) -> np.ndarray:
    width, height = size_of(image)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=border)
