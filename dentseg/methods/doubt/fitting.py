"""Set a model's limits from its training cases alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dentseg.data.cache import cached_array
from dentseg.data.cases import Pixels
from dentseg.methods.doubt.appearance import Appearance
from dentseg.methods.doubt.distortions import examples
from dentseg.methods.doubt.limits import BLANK, Limits, ordinary_odds
from dentseg.parallel import thread_map

FEWEST_CASES, MOST_IMAGES = 8, 48
# Log odds. Each is lowered where the training images themselves come near it.
DOUBTFUL_LAYOUT, REJECTED_LAYOUT = 2.0, -5.0
NOISIER, BLURRIER = 3, 0.6  # times the training images' median
FENCE, LEAST_SPREAD = 3, 0.1  # robust SDs of the log of the expected error


def image_limits(images: Sequence[Pixels], groups: Sequence[str]) -> Limits:
    """Under FEWEST_CASES patients, there are none for the layout or the sharpness."""
    ordered = sorted(zip(images, groups, strict=True), key=lambda pair: pair[0].digest or "")
    one_each = list({group: image for image, group in ordered}.values())[:MOST_IMAGES]
    looks = list(thread_map(lambda image: image.derive("appearance", _numbers), one_each))
    if not (shown := [i for i, (contrast, _, _) in enumerate(looks) if contrast >= BLANK]):
        return Limits()
    _, noise, sharpness = np.transpose([looks[index] for index in shown])
    most_noise = float(max(Limits.most_noise, NOISIER * np.median(noise), 1.5 * noise.max()))
    if len(shown) < FEWEST_CASES:
        return Limits(most_noise)
    least_sharpness = float(min(BLURRIER * np.median(sharpness), 0.9 * sharpness.min()))
    chosen = [one_each[index] for index in shown]
    fitted = cached_array("layout-fit", [image.digest for image in chosen], lambda: _layout(chosen))
    lowest = float(fitted[-1, 0])
    return Limits(
        most_noise,
        least_sharpness,
        fitted[:-1].round(4).tolist(),
        min(DOUBTFUL_LAYOUT, lowest),
        min(REJECTED_LAYOUT, lowest + REJECTED_LAYOUT),
    )


def with_quality(limits: Limits, confidences: Sequence[float], scores: Sequence[float]) -> Limits:
    """From the confidence and the true score of some training cases."""
    if len(confidences) < FEWEST_CASES:
        return limits
    expected = np.clip(1 - np.array(confidences), 1e-4, 1)
    scale = float(np.clip((1 - np.mean(scores)) / expected.mean(), 0.5, 20))
    logs = np.log(expected)
    spread = max(LEAST_SPREAD, 1.4826 * np.median(np.abs(logs - np.median(logs))))
    least = 1 - scale * float(np.exp(np.median(logs) + FENCE * spread))
    return replace(limits, error_scale=scale, least_quality=max(least, Limits.least_quality))


def _numbers(image: np.ndarray) -> np.ndarray:
    looks = Appearance.of(image)
    return np.array([looks.contrast, looks.noise, looks.sharpness])


def _layout(images: Sequence[Pixels]) -> np.ndarray:
    """The weights, over a row that holds the lowest odds of an image that was left out."""

    def examples_of(image: Pixels) -> np.ndarray:
        return image.derive("layout-examples", examples, int((image.digest or "0")[:8], 16))

    rows = np.array(list(thread_map(examples_of, images)), np.float32)
    held_out = [
        ordinary_odds(weights, one[0, 1:])[0]
        for half in (0, 1)
        for weights in [_classifier(rows[half::2])]
        for one in rows[1 - half :: 2]
    ]
    weights = _classifier(rows)
    return np.vstack([weights, np.full(weights.shape[1], min(held_out))])


def _classifier(by_image: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # slow to import

    rows = np.concatenate(by_image)
    centre = rows[:, 1:].mean(0)  # which makes it converge in a few steps
    model = LogisticRegression(max_iter=500, tol=1e-3).fit(rows[:, 1:] - centre, rows[:, 0])
    return np.c_[model.coef_, model.intercept_ - model.coef_ @ centre].astype(float)
