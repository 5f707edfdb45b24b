"""The caries paper's features: the tooth's texture and Hu moments, and the lesion's shape."""

import cv2
import numpy as np
from skimage.measure import regionprops

from dentseg.methods.features.lesions import Anatomy, find_anatomy, separate_lesions
from dentseg.methods.features.texture import STATISTICS, statistics_by_angle

SHAPE = ("area", "share", "perimeter", "circularity", "eccentricity", "solidity", "length", "width")
CARIES_NAMES = (
    *STATISTICS,
    *(f"hu_{order}" for order in range(1, 8)),
    *(f"lesion_{name}" for name in SHAPE),
)
LESION_NAMES = (*CARIES_NAMES, "lesion_count", "all_lesions_share")


def lesion_features(image: np.ndarray) -> np.ndarray:
    """With the shape of the largest lesion by itself. All zero for a slice with no tooth."""
    anatomy = find_anatomy(image)
    if not (area := int(anatomy.tooth.sum())):
        return np.zeros(len(LESION_NAMES))
    lesions = separate_lesions(anatomy.lesion)
    largest = _shape(lesions[0] if lesions else anatomy.lesion, area)
    return np.r_[_of_tooth(anatomy), largest, len(lesions), anatomy.lesion.sum() / area]


def caries_features(image: np.ndarray) -> np.ndarray:
    """With the shape of all lesions as one region, as earlier stored models take it."""
    anatomy = find_anatomy(image)
    if not (area := int(anatomy.tooth.sum())):
        return np.zeros(len(CARIES_NAMES))
    return np.r_[_of_tooth(anatomy), _shape(anatomy.lesion, area)]


def _of_tooth(anatomy: Anatomy) -> np.ndarray:
    tooth = anatomy.tooth.astype(np.uint8)
    left, top, width, height = cv2.boundingRect(tooth)
    texture = statistics_by_angle(anatomy.enhanced[top : top + height, left : left + width]).mean(1)
    # Hu's moments span many powers of ten, and a mirror flips the last one's sign.
    hu = np.log10(np.abs(cv2.HuMoments(cv2.moments(tooth, binaryImage=True)).ravel()) + 1e-20)
    return np.r_[texture, hu]


def _shape(lesion: np.ndarray, tooth_area: int) -> list[float]:
    if not lesion.any():
        return [0.0] * len(SHAPE)
    (region,) = regionprops(lesion.astype(np.uint8))
    area, perimeter = region.area, region.perimeter_crofton
    roundness = [4 * np.pi * area / perimeter**2, region.eccentricity, region.solidity]
    axes = [region.axis_major_length, region.axis_minor_length]
    return [area, area / tooth_area, perimeter, *roundness, *axes]
