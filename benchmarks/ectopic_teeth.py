"""How much a model finds of a tooth that is copied into the ramus or the angle of the jaw.

The copy covers the bone, where `refine.ectopic_teeth` lets it show through, and comes from the
scored case itself.
"""

import cv2
import numpy as np
from common import scored_folds

# Its centre, as shares of the width and the height, and its turn in degrees.
PLACES = [((0.105, 0.393), 60), ((0.142, 0.738), -80), ((0.898, 0.357), 20)]
TOOTH_AREA = 0.0037, 0.0162  # of the image


def with_far_tooth(image, mask):
    """For each place, the image with a copy of its leftmost lone tooth, and that copy's mask."""
    _, owners, stats, centres = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    shares, size = stats[:, cv2.CC_STAT_AREA] / mask.size, image.shape[::-1]
    lone = np.flatnonzero((shares > TOOTH_AREA[0]) & (shares < TOOTH_AREA[1]))
    for place, angle in PLACES if len(lone) else ():
        index = lone[centres[lone, 0].argmin()]
        move = cv2.getRotationMatrix2D(tuple(centres[index]), angle, 1)
        move[:, 2] += np.multiply(place, size) - centres[index]
        tooth, grey = (cv2.warpAffine(np.float32(a), move, size) for a in (owners == index, image))
        weight = cv2.GaussianBlur(cv2.dilate(tooth, np.ones((7, 7))), (0, 0), 2)
        rim = (weight > 0.02) & (tooth < 0.5)
        grey += image[rim].mean() - grey[rim].mean()
        yield np.uint8((weight * grey + (1 - weight) * image).clip(0, 255)), tooth > 0.5


if __name__ == "__main__":
    recalls = np.array(
        [
            model.predict(image, check=False).mask[tooth].mean()
            for _, model, cases in scored_folds(__doc__)
            for case in cases
            for image, tooth in with_far_tooth(*case)
        ]
    )
    found = (recalls > 0.5).sum()
    print(f"{found} of {len(recalls)} are over half found; mean recall {recalls.mean():.2f}")
