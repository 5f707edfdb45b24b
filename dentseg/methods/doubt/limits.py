"""What a model knows of its training images, and the verdict that follows for a new one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from dentseg.errors import UserError
from dentseg.files import read_json, write_json
from dentseg.methods.doubt.appearance import LAYOUT_FEATURES, Appearance, layout_features
from dentseg.methods.predictions import Prediction, Verdict

DOUBT_FILE = "doubt.json"
FAULTS = (
    "",
    "looks inverted",
    "looks upside down",
    *["looks turned on its side"] * 2,
    *["looks tilted"] * 2,
    "looks like a fragment, or is framed otherwise than the training images",
    "does not look like the training images",
)
BLANK, PURE_NOISE = 1.5, 0.7  # a contrast, and a noise


@dataclass(frozen=True)
class Limits:
    """`doubt.json`. The defaults are for a model that has none, and check what needs no figures."""

    most_noise: float = 0.2
    least_sharpness: float = 0.0
    # A linear classifier of `layout_features`, with a row for each of FAULTS and the bias last.
    layout: list[list[float]] | None = None
    doubtful_layout: float = 0.0  # these two are log odds that the layout is ordinary
    rejected_layout: float = 0.0
    error_scale: float = 1.0  # from the error that a prediction expects to the true one
    least_quality: float = 0.5

    @classmethod
    def read(cls, model_folder: Path) -> Self:
        if not (path := model_folder / DOUBT_FILE).exists():
            return cls()
        try:
            limits = cls(**read_json(path))
            numbers = [value for name, value in vars(limits).items() if name != "layout"]
            if not all(type(one) in (int, float) and np.isfinite(float(one)) for one in numbers):
                raise ValueError("a limit is no number")
            if limits.layout is not None:
                layout = np.array(limits.layout, float)
                if layout.shape != (len(FAULTS), LAYOUT_FEATURES + 1) or np.isnan(layout).any():
                    raise ValueError("its layout has another size")
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise UserError(f"{path} is damaged ({error}). Copy it again.") from error
        return limits

    def write(self, model_folder: Path) -> None:
        write_json(model_folder / DOUBT_FILE, asdict(self))

    @classmethod
    def average(cls, members: Sequence[Self]) -> Self:
        """For an ensemble. Members without figures do not count beside those that have them."""
        members = [one for one in members if one.layout] or members
        columns = {f.name: [getattr(one, f.name) for one in members] for f in fields(cls)}
        means: dict[str, Any] = {
            name: None if values[0] is None else np.mean(values, axis=0).tolist()
            for name, values in columns.items()
        }
        return cls(**means)

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.layout)

    def quality(self, prediction: Prediction) -> float | None:
        """The score that the case is expected to have."""
        confidence = prediction.confidence()
        return None if confidence is None else max(0.0, 1 - self.error_scale * (1 - confidence))

    def on_image(self, image: np.ndarray) -> Verdict:
        """From the image alone."""
        looks, doubts = Appearance.of(image), []
        if looks.contrast < BLANK:
            return Verdict("rejected", "the image is blank")
        if looks.noise > max(PURE_NOISE, self.most_noise):
            return Verdict("rejected", "the image is noise")
        if self.layout:
            odds, fault = ordinary_odds(self._weights, layout_features(looks.small))
            if odds < self.rejected_layout:
                return Verdict("rejected", f"the image {FAULTS[fault]}")
            if odds < self.doubtful_layout:  # too near the ordinary to name the fault
                doubts.append("the image is unlike the training images")
        if looks.noise > self.most_noise:
            doubts.append("the image is noisy")
        if looks.sharpness < self.least_sharpness:
            doubts.append("the image is blurred")
        return Verdict.of_doubts(doubts)

    def on_prediction(
        self, prediction: Prediction, of_image: Verdict, needs_teeth: bool
    ) -> Verdict:
        """Adds what the prediction itself shows to the verdict on its image."""
        quality, doubts = self.quality(prediction), [of_image.reason] * bool(of_image.reason)
        if of_image.status == "rejected":
            return Verdict("rejected", of_image.reason, quality)
        if needs_teeth and prediction.is_empty:
            doubts.append("no tooth was found")
        elif quality is not None and quality < self.least_quality:
            doubts.append(f"the model is unsure: {quality:.2f}, under {self.least_quality:.2f}")
        return Verdict.of_doubts(doubts, quality)


def ordinary_odds(weights: np.ndarray, features: np.ndarray) -> tuple[float, int]:
    """The log odds that the layout is ordinary, and the likeliest of the other FAULTS."""
    logits = (weights[:, :-1] * features).sum(1) + weights[:, -1]
    return float(logits[0] - np.logaddexp.reduce(logits[1:])), 1 + int(logits[1:].argmax())
