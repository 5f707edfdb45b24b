"""Paste teeth at random places, so that a network knows a tooth by its look, wherever it lies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from dentseg.data.resize import size_of
from dentseg.errors import UserError

TOOTH_AREA = 0.002, 0.016  # of the image
PLACES = (0.06, 0.2), (0.94, 0.85)  # of the image: left and top, right and bottom of a centre
POOL_SIZE = 200
MOST_PASTED = 8  # into an image; those that would fall on a tooth are left out


@dataclass(frozen=True)
class LoneTooth:
    """A tooth that touches no other in a training mask, in the middle of a square."""

    grey: np.ndarray  # less the mean of the bone around it
    coverage: np.ndarray

    def paste(self, image: np.ndarray, mask: np.ndarray, random: np.random.Generator) -> None:
        """In place, turned at random, unless another tooth is where it falls."""
        side, size = len(self.grey), np.array(size_of(image))
        left, top = (random.uniform(*PLACES) * size - side / 2).clip(0, size - side).astype(int)
        bone, teeth = (one[top : top + side, left : left + side] for one in (image, mask))
        angle, scale = random.uniform(-180, 180), random.uniform(0.8, 1.1)
        turn = cv2.getRotationMatrix2D((side / 2, side / 2), angle, scale)
        coverage, grey = (cv2.warpAffine(a, turn, (side, side)) for a in (self.coverage, self.grey))
        if np.minimum(coverage, teeth).any():
            return
        wider = cv2.dilate(coverage, _brush(image), iterations=int(random.integers(2)))
        weight = cv2.GaussianBlur(wider / np.float32(255), (0, 0), size[0] / 768)
        # Some of the bone's texture shows through a real tooth.
        level = np.average(bone, weights=weight)
        tooth = level + random.uniform(0, 1) * (bone - level) + random.uniform(0.6, 1.1) * grey
        bone[:] = (weight * tooth + (1 - weight) * bone).clip(0, 255)
        np.maximum(teeth, coverage, out=teeth)


def paste_teeth(
    teeth: Sequence[LoneTooth], image: np.ndarray, mask: np.ndarray, random: np.random.Generator
) -> None:
    """A few of them, in place. `mask` is the teeth's coverage."""
    for index in random.integers(len(teeth), size=MOST_PASTED):
        teeth[index].paste(image, mask, random)


def lone_teeth(cases: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[LoneTooth]:
    """From images of one size, each with its teeth's coverage."""
    teeth = list(islice((tooth for case in cases for tooth in _cut_out(*case)), POOL_SIZE))
    if not teeth:
        raise UserError(
            f"refine.ectopic_teeth copies teeth that touch no other and fill {TOOTH_AREA[0]:.1%} "
            f"to {TOOTH_AREA[1]:.1%} of a panoramic. The training masks have none. Leave it out."
        )
    return teeth


def _cut_out(image: np.ndarray, mask: np.ndarray) -> Iterator[LoneTooth]:
    brush = _brush(image)
    cores = cv2.erode((mask > 127).astype(np.uint8), brush)  # parts teeth that barely touch
    _, owners, stats, _ = cv2.connectedComponentsWithStats(cores)
    for index, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
        side = int(1.2 * max(width, height)) + 4 * len(brush)
        centre = left + width / 2, top + height / 2
        whole = min(left, top, mask.shape[1] - left - width, mask.shape[0] - top - height) > 0
        if whole and TOOTH_AREA[0] < area / mask.size < TOOTH_AREA[1] and side <= min(mask.shape):
            own = np.minimum(mask, 255 * cv2.dilate((owners == index).astype(np.uint8), brush))
            around = (cv2.dilate(own, brush, iterations=2) > 0) & (own < 128)
            grey, coverage = (cv2.getRectSubPix(one, (side, side), centre) for one in (image, own))
            yield LoneTooth(grey - np.float32(image[around].mean()), coverage)


def _brush(image: np.ndarray) -> np.ndarray:
    side = 2 * max(1, round(image.shape[1] / 384)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
