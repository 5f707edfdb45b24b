"""Tell whether two images are one radiograph, however it was cropped, turned, flipped or inverted.

Keypoints align the two, and their fine texture then decides. Two patients share the coarse shape
of a jaw, and neighbouring slices share their edges, but only copies share texture.
"""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from dentseg.data.resize import resize

WORKING, FINE, COARSE = (256, 128), (128, 64), (32, 16)
KEYPOINTS = 150
FLAT = 8  # grey levels within which a border is taken for padding
FEWEST_MATCHES = 6
LEAST_OVERLAP = 0.25  # of the image
# Correlations of texture that only copies reach. Alignment resamples, and so blurs, one side.
SAME_AS_IS, SAME_WHEN_ALIGNED = 0.85, 0.62
HASH_BITS = 1024
MOST_DIFFERING = 220  # bits of two copies' hashes: a correlation of 0.78


@dataclass(frozen=True)
class Signature:
    """A small copy of an image without its padding, and its keypoints."""

    image: np.ndarray
    points: np.ndarray  # keypoints × (x, y)
    descriptors: np.ndarray  # keypoints × 128, the same in a mirror and in a negative

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        small = resize(without_padding(image), WORKING)
        stretched = cv2.normalize(small, small.copy(), 0, 255, cv2.NORM_MINMAX)
        sift = cv2.SIFT.create(
            KEYPOINTS, contrastThreshold=0.02, edgeThreshold=20, enable_precise_upscale=True
        )
        keypoints, described = sift.detectAndCompute(stretched, None)
        points = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
        return cls(small, points, _invariant(described if keypoints else np.zeros((0, 128))))

    @property
    def outline(self) -> np.ndarray:
        """The whole image as one vector that no flip or inversion changes."""
        spectrum = np.abs(cv2.dct(_texture(self.image, COARSE))).ravel()
        return np.asarray(spectrum / max(float(np.linalg.norm(spectrum)), 1e-6))


def likeness(first: Signature, second: Signature, aligned: bool) -> float:
    """How well the textures correlate: `aligned` by keypoints, or else as they are or flipped."""
    if not aligned:
        ours, theirs = (_unit(_texture(one.image, FINE)) for one in (first, second))
        flips = (theirs, theirs[::-1], theirs[:, ::-1], theirs[::-1, ::-1])
        return max(abs(float((ours * flipped).sum())) for flipped in flips)
    if (transform := _alignment(second, first)) is None:
        return 0.0
    moved = cv2.warpAffine(second.image, transform, WORKING, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones(WORKING[::-1], np.uint8), transform, WORKING) > 0
    # The corners that a turn leaves are filled with one grey, and their edges are no texture.
    shared = (covered & ~_is_flat(moved) & ~_is_flat(first.image)).astype(np.uint8)
    inside = cv2.erode(shared, np.ones((9, 9), np.uint8)) > 0
    if inside.mean() < LEAST_OVERLAP:
        return 0.0
    # Alignment also fits two jaws' shapes to each other, so the texture must be the finest.
    ours, theirs = (_unit(_texture(image, WORKING)[inside]) for image in (first.image, moved))
    return abs(float(ours @ theirs))


def texture_hash(image: np.ndarray, flips: tuple[int, ...] = ()) -> str:
    """Signs of random projections of the texture. Copies share most; the image cannot be had back.

    Models store these, so what this computes must never change.
    """
    texture = np.flip(_texture(resize(without_padding(image), WORKING), FINE), flips)
    stream = np.frombuffer(hashlib.shake_128(b"dentseg").digest(texture.size), np.uint8)
    scrambled = texture * np.where(stream < 128, 1, -1).reshape(texture.shape)
    bits = cv2.dct(scrambled).ravel()[:HASH_BITS] > 0
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def is_among(image: np.ndarray, known: np.ndarray) -> bool:
    """Whether it is, however encoded, sized, flipped or inverted, one of the `hash_table`."""
    own = hash_table([texture_hash(image, flips) for flips in ((), (0,), (1,), (0, 1))])
    differing = np.bitwise_count(own[:, None] ^ known).sum(-1, dtype=int)
    return bool((np.minimum(differing, HASH_BITS - differing) <= MOST_DIFFERING).any())


def hash_table(hashes: Sequence[str]) -> np.ndarray:
    """A row of words for each `texture_hash`."""
    content = b"".join(base64.b64decode(one, validate=True) for one in hashes)
    return np.frombuffer(content, np.uint64).reshape(len(hashes), HASH_BITS // 64)


def _alignment(source: Signature, target: Signature) -> np.ndarray | None:
    """The affine map, mirrors included, that most matching keypoints agree on."""
    if min(len(source.points), len(target.points)) < FEWEST_MATCHES:
        return None
    ours, theirs = source.descriptors.astype(np.float32), target.descriptors.astype(np.float32)
    distances = (ours**2).sum(1)[:, None] - 2 * ours @ theirs.T + (theirs**2).sum(1)
    nearest = distances.argmin(1)
    mutual = np.flatnonzero(distances.argmin(0)[nearest] == np.arange(len(ours)))
    best = mutual[np.argsort(distances[mutual, nearest[mutual]])][:40]
    if len(best) < FEWEST_MATCHES:
        return None
    transform, inliers = cv2.estimateAffine2D(
        source.points[best], target.points[nearest[best]], ransacReprojThreshold=1.5, maxIters=300
    )
    if transform is None or inliers.sum() < FEWEST_MATCHES:
        return None
    scales = np.linalg.svd(transform[:, :2], compute_uv=False)
    return transform if 0.4 < scales.min() <= scales.max() < 2.5 else None


def _invariant(descriptors: np.ndarray) -> np.ndarray:
    """A mirror and an inversion only reorder SIFT's bins, so sums over those orders ignore both."""
    bins = np.sqrt(descriptors).reshape(-1, 4, 4, 8)
    mirrored = np.roll(bins[:, ::-1, :, ::-1], 1, axis=-1)
    orders = np.stack([bins, mirrored, bins[:, ::-1, ::-1], mirrored[:, ::-1, ::-1]], axis=-1)
    signs = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])
    return (
        np.rint(4 * np.abs(orders[:, :2, :2] @ signs))
        .clip(0, 255)
        .astype(np.uint8)
        .reshape(-1, 128)
    )


def without_padding(image: np.ndarray) -> np.ndarray:
    """Less any flat border."""
    for _ in range(2):  # the sides' padding may have another grey than the top's
        rows, columns = (np.flatnonzero(np.ptp(image, axis=axis) > FLAT) for axis in (1, 0))
        if min(len(rows), len(columns)) < 8:
            break
        image = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return np.ascontiguousarray(image)


def _is_flat(image: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0


def _texture(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The high-pass residue, clipped so that strong edges weigh no more than texture."""
    small = resize(image.astype(np.float32), size)
    residue = small - cv2.GaussianBlur(small, (0, 0), 1.0)
    limit = max(2 * float(np.median(np.abs(residue))), 0.5)
    return np.asarray(residue.clip(-limit, limit))


def _unit(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-6))
