"""Distances between two masks' outlines, by MONAI's definitions.

An outline is the foreground pixels that touch the background or the image's edge on one of their
four sides. Distances run between pixel centres.
"""

from types import EllipsisType

import cv2
import numpy as np

SURFACE_TOLERANCE = {"px": 2.0, "mm": 0.5}
FAR_SHARE, FEWEST_FAR = 0.01, 5  # of the image's longer side, a third of a tooth; and in pixels
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_scores(
    truth: np.ndarray,
    predicted: np.ndarray,
    spacing: tuple[float, float],
    tolerance: float,
    ignored: np.ndarray | None = None,
) -> dict[str, float]:
    """The distances, and the pixels of the errors that lie far from the other mask.

    A toothless case has no distances. An empty prediction is as far off as the image is long.
    No outline that touches the `ignored` pixels is measured from.
    """
    if not (truth.any() and predicted.any()):
        diagonal = float(np.hypot(*np.multiply(truth.shape, spacing)))
        missed = {"hd95": diagonal, "assd": diagonal, "surface_dice": 0.0} if truth.any() else {}
        return missed | {"fp_far": int(predicted.sum()), "fn_far": int(truth.sum())}
    far = max(FAR_SHARE * np.multiply(truth.shape, spacing).max(), FEWEST_FAR * max(spacing))
    left, top, width, height = cv2.boundingRect((truth | predicted).astype(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    measured = np.True_ if ignored is None else cv2.dilate(ignored.view(np.uint8), CROSS)[box] == 0
    true, found = truth[box], predicted[box]
    outlines = _outline(true), _outline(found)
    to_found, fn_far = _from(true, outlines[0] & measured, found, outlines[1], spacing, far)
    to_true, fp_far = _from(found, outlines[1] & measured, true, outlines[0], spacing, far)
    signed, scores = np.r_[to_true, -to_found], dict[str, float]()
    if len(to_true) and len(to_found):
        scores["hd95"] = float(max(np.percentile(np.abs(d), 95) for d in (to_found, to_true)))
        scores["assd"] = float(np.abs(signed).mean())
        scores["surface_dice"] = float(np.mean(np.abs(signed) <= tolerance + 1e-6))
    if len(near := signed[np.abs(signed) <= far]):
        scores["signed_distance"] = float(near.mean())
    return scores | {"fp_far": fp_far, "fn_far": fn_far}


def distance_to(mask: np.ndarray, at: np.ndarray | EllipsisType = ...) -> np.ndarray:
    """Pixels to the nearest foreground. OpenCV's last bit varies, but the square is whole."""
    field = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.sqrt(np.rint(field[at].astype(float) ** 2))


def _outline(mask: np.ndarray) -> np.ndarray:
    inner = cv2.erode(mask.astype(np.uint8), CROSS, borderValue=(0,))
    return mask & (inner == 0)


def _from(
    mask: np.ndarray,
    outline: np.ndarray,
    other: np.ndarray,
    others_outline: np.ndarray,
    spacing: tuple[float, float],
    far: float,
) -> tuple[np.ndarray, int]:
    """The outline's distances to the other, negative inside it, and the pixels far outside."""
    asked = outline | (mask & ~other)
    distances = _distances(asked, others_outline, spacing) * np.where(other[asked], -1, 1)
    return distances[outline[asked]], int(np.count_nonzero(distances > far))


def _distances(start: np.ndarray, end: np.ndarray, spacing: tuple[float, float]) -> np.ndarray:
    if spacing[0] == spacing[1]:
        return distance_to(end, at=start) * spacing[0]
    from scipy.spatial import KDTree  # slow to import; OpenCV knows square pixels only

    tree = KDTree(np.argwhere(end) * spacing, balanced_tree=False)
    return np.asarray(tree.query(np.argwhere(start) * spacing)[0])
