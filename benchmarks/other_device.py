"""A model's Dice on its scored cases, changed as other devices might have taken them.

The presets' robustness is tuned on this, so that a real second clinic stays unseen.
"""

import cv2
import numpy as np
import pandas as pd
from common import scored_folds

from dentseg.data.resize import resize, resize_mask
from dentseg.metrics.overlap import COUNTS, overlap_scores, pixel_counts


def _processed(image, random):
    """Local contrast, as newer devices add it: bone becomes as bright and as sharp as teeth."""
    blurred = cv2.GaussianBlur(image, (0, 0), image.shape[1] / random.uniform(15, 40))
    fine = cv2.GaussianBlur(image, (0, 0), image.shape[1] / 400)
    return 0.5 + 0.35 * (blurred - blurred.mean()) + 1.8 * (image - blurred) + 1.2 * (image - fine)


def _flat(image, random):
    """Washed out, and brighter towards the spine and the sides."""
    across = np.linspace(-1, 1, image.shape[1], dtype=np.float32)
    shading = 0.15 * np.exp(-((across / 0.15) ** 2)) + 0.2 * across**2
    return 0.15 + 0.6 * image ** random.uniform(0.55, 0.8) + shading


def _hard(image, random):
    """A steep tone curve, with noise."""
    level = np.quantile(image, random.uniform(0.5, 0.75))
    return 1 / (1 + np.exp(-7 * (image - level))) + random.normal(0, 0.04, image.shape)


# The tone, and the field of view's change at the sides, the top and the bottom.
DEVICES = {
    "processed": (_processed, (0.09, 0.16, 0.06)),
    "flat": (_flat, (0.05, 0.0, 0.18)),
    "hard": (_hard, (-0.06, 0.14, -0.05)),
}


def as_other_device(image, mask, device, random):
    tone, (side, top, bottom) = DEVICES[device]
    height, width = image.shape
    across, above, below = int(side * width), int(top * height), int(bottom * height)
    size = width + 2 * across, height + above + below
    shift = np.float32([[1, 0, across], [0, 1, above]])
    # What a wider field adds must hold no teeth, so it is the edge, upside down and smeared.
    wider = cv2.warpAffine(image, shift, size, borderMode=cv2.BORDER_REPLICATE)
    inside = cv2.warpAffine(np.ones_like(image), shift, size) > 0
    bone = resize(image[::-1, : width // 7], size)
    wider = np.where(inside, wider, wider // 2 + bone // 2)
    toned = tone(wider.astype(np.float32) / 255, random).clip(0, 1)
    small = 900, 900 * size[1] // size[0]
    jpeg = cv2.imencode(
        ".jpg", resize(np.uint8(255 * toned), small), [cv2.IMWRITE_JPEG_QUALITY, 70]
    )
    moved = cv2.warpAffine(mask.astype(np.uint8), shift, size) > 0
    return cv2.imdecode(jpeg[1], cv2.IMREAD_GRAYSCALE), resize_mask(moved, small)


if __name__ == "__main__":
    for fold, model, cases in scored_folds(__doc__):
        random = np.random.default_rng(0)
        for device in DEVICES:
            changed = (as_other_device(*case, device, random) for case in cases)
            counts = [pixel_counts(truth, model.predict(image).mask) for image, truth in changed]
            dice = overlap_scores(*pd.DataFrame(counts)[list(COUNTS)].sum())["dice"]
            print(f"{fold} {device}: {dice:.4f}")
