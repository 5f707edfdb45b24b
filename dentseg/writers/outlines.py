"""Masks as outlines that an annotation tool opens, and that dentseg reads back."""

from collections import defaultdict

import cv2
import numpy as np

from dentseg.methods.numbering.prediction import Numbering
from dentseg.writers.base import PredictedCase

TOLERANCE = 0.02  # of the side of a square as large as the shape; a tooth keeps about 20 points
Shape = tuple[str, np.ndarray, float | None]  # a label, a polygon, and any score


def shapes(predicted: PredictedCase, corners: bool) -> list[Shape]:
    """A mask's regions, or each tooth and finding. COCO's polygons follow pixels' `corners`."""
    numbered, found = isinstance(predicted.prediction, Numbering), list[Shape]()
    for region in (one for one in predicted.regions if one.mask.size):
        mask = region.mask
        if corners:
            mask = cv2.dilate(np.pad(mask, (0, 1)).astype(np.uint8), np.ones((2, 2), np.uint8))
        for polygon in outlines(mask):
            kept = _simplified(polygon, region.area) if numbered else polygon
            score = round(region.score, 4) if numbered else None
            found.append((region.label, kept + np.array(region.box[:2], np.int32), score))
    return found


def _simplified(polygon: np.ndarray, area: int) -> np.ndarray:
    """With few enough points to drag by hand."""
    fewer = cv2.approxPolyDP(polygon, max(0.9, TOLERANCE * area**0.5), closed=True)[:, 0]
    return fewer if len(fewer) >= 3 else polygon


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """One polygon a region, through its outermost pixels. A slit leads to each hole."""
    contours, hierarchy = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_TC89_L1
    )
    holes = defaultdict(list)
    for index, contour in enumerate(contours):
        holes[hierarchy[0, index, 3]].append((index, contour[:, 0]))
    polygons = []
    for index, polygon in holes[-1]:
        for _, hole in holes[index]:
            at = int(np.abs(polygon - hole[0]).sum(1).argmin())
            polygon = np.concatenate([polygon[: at + 1], hole, hole[:1], polygon[at:]])
        if len(polygon) >= 3:
            polygons.append(polygon)
    return polygons
