"""Find the tooth, its enamel and its lesions in a CBCT slice (Zanini et al., HEALTHINF 2024).

The paper's candidates are the tooth's convex hull less the tooth, which also holds the pulp, the
gap between roots and the tooth's waist. A lesion here is a candidate that is narrow, is more than
a sliver, and touches enamel. Pulp and the roots' gap border on dentine alone.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.signal import find_peaks
from skimage.filters import threshold_otsu

from dentseg.metrics.boundary import distance_to

SIGMA, GAMMA = 1.0, 1.2
# Otsu's classes lie 2.7 noise SDs apart in pure noise; a tooth in air gives over 10.
LEAST_CONTRAST = 4.5
PEAK_WIDTH = 20  # grey levels
LEAST_DENTINE = 0.02  # of the tooth
WIDEST_CAVITY = 0.6  # of the tooth's width
RIM = 3.0  # pixels of blur between enamel and air, which look like dentine
THINNEST = 1.9  # the radius, in pixels, of the largest disc that must fit in a lesion


@dataclass(frozen=True)
class Anatomy:
    """A slice after smoothing and stretching, with the masks that were found in it."""

    enhanced: np.ndarray
    tooth: np.ndarray
    enamel: np.ndarray
    candidates: np.ndarray  # the convex hull less the tooth
    lesion: np.ndarray  # all of them


def find_anatomy(image: np.ndarray) -> Anatomy:
    """A slice with no tooth gives empty masks."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), SIGMA)
    stretched = (smooth - smooth.min()) / max(float(np.ptp(smooth)), 1.0)
    enhanced = np.rint(255 * stretched**GAMMA).astype(np.uint8)
    nothing = np.zeros(image.shape, bool)
    if not (limits := tissue_thresholds(enhanced)):
        return Anatomy(enhanced, nothing, nothing, nothing, nothing)
    tooth = _without_specks(enhanced > limits[0])
    enamel = tooth & (enhanced > limits[1]) if len(limits) > 1 else nothing
    outline = cv2.convexHull(cv2.findNonZero(tooth.astype(np.uint8)))
    candidates = (cv2.fillConvexPoly(np.zeros(tooth.shape, np.uint8), outline, (1,)) > 0) & ~tooth
    narrow = candidates & _closed(tooth, WIDEST_CAVITY / 2 * min(cv2.minAreaRect(outline)[1]))
    lesion = _lesions(narrow, enamel) if enamel.any() else nothing
    return Anatomy(enhanced, tooth, enamel, candidates, lesion)


def separate_lesions(lesion: np.ndarray) -> list[np.ndarray]:
    """A mask for each, the largest first."""
    labels, count = ndimage.label(lesion)
    return sorted((labels == n for n in range(1, count + 1)), key=np.count_nonzero, reverse=True)


def tissue_thresholds(image: np.ndarray) -> list[int]:
    """The histogram's minima below dentine and below enamel, as far as those tissues are there."""
    if image.min() == image.max():
        return []
    split = int(threshold_otsu(image))
    dark, hard = image[image <= split], image[image > split]
    if hard.mean() - dark.mean() < LEAST_CONTRAST * dark.std():
        return []
    counts = ndimage.gaussian_filter1d(np.bincount(image.ravel(), minlength=256).astype(float), 4)
    padded = np.r_[0, counts[split + 1 :], 0]
    peaks = find_peaks(padded, prominence=0.04 * padded.max(), distance=PEAK_WIDTH)[0] + split
    while len(peaks) > 1 and _bulk(image, peaks[0]) < LEAST_DENTINE * hard.size:
        peaks = peaks[1:]  # blurred edges and thin canals make a peak too, but have no bulk
    # Air and pulp may be two peaks, in either order; both lie below the split.
    limits = [_valley(counts, int(counts[: split + 1].argmax()), peaks[0])]
    return limits + [_valley(counts, peaks[0], peaks[-1])] * (len(peaks) > 1)


def _bulk(image: np.ndarray, level: int) -> int:
    near = np.abs(image.astype(int) - level) <= PEAK_WIDTH
    return int(ndimage.binary_erosion(near, np.ones((5, 5))).sum())


def _valley(counts: np.ndarray, left: int, right: int) -> int:
    """The middle of the widest low stretch: on a flat floor, the very minimum is chance."""
    between = counts[left : right + 1]
    low = between <= between.min() + 0.1 * (min(between[0], between[-1]) - between.min())
    stretches = ndimage.find_objects(ndimage.label(low)[0])
    widest = max((stretch for (stretch,) in stretches), key=lambda s: s.stop - s.start)
    return int(left + (widest.start + widest.stop - 1) // 2)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    areas = np.bincount(labels.ravel())
    return np.asarray(mask & (areas >= 0.05 * areas[1:].max())[labels])


def _lesions(candidates: np.ndarray, enamel: np.ndarray) -> np.ndarray:
    thick = distance_to(~candidates) >= THINNEST
    cores = candidates & (distance_to(thick) <= THINNEST + 0.5) if thick.any() else thick
    labels, _ = ndimage.label(cores)
    return np.isin(labels, labels[cores & (distance_to(enamel) <= RIM)])


def _closed(mask: np.ndarray, radius: float) -> np.ndarray:
    margin = int(radius) + 2
    grown = distance_to(np.pad(mask, margin)) <= radius
    return np.asarray(distance_to(~grown) > radius)[margin:-margin, margin:-margin]
