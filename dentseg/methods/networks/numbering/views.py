"""Augmentation that keeps the teeth's ids whole, and their numbers true."""

from collections.abc import Mapping, Sequence
from typing import Any

import albumentations
import cv2
import numpy as np

from dentseg.data.targets import LabelSet
from dentseg.errors import UserError
from dentseg.methods.networks.augmentation import View, build_transform
from dentseg.methods.networks.numbering.targets import ID_LAYERS, mirror_labels

TRIALS = 40


class NumberedView(View):
    """Moves the ids as it moves the masks, but without mixing them."""

    id_layers = ID_LAYERS

    def __init__(self, name: str, steps: Sequence[Mapping[str, Any]], labels: LabelSet) -> None:
        super().__init__(name, steps, labels)
        # Each geometric transform, with a nearest-neighbour copy that replays it on the ids.
        self.id_transforms = []
        for transform, step in zip(self.transforms, steps, strict=True):
            if not isinstance(transform, albumentations.DualTransform):
                continue
            self.id_transforms.append((transform, _build_id_transform(step)))
            if not isinstance(transform, albumentations.HorizontalFlip) and _turns_over(step):
                raise UserError(
                    f"views.{name} has {type(transform).__name__}, which turns the mouth over or "
                    "shuffles it, so the teeth would be taught wrong numbers. Use "
                    f"recipe=numbering, or leave that view out with '~views.{name}'."
                )

    def __call__(
        self, image: np.ndarray, target: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        image, coverage = self.transform_with_masks(image, target[:-ID_LAYERS], seed)
        ids = list(target[-ID_LAYERS:])
        for transform, id_transform in self.id_transforms:
            if parameters := _get_layer_parameters(transform):
                ids = [id_transform.apply_with_params(parameters, mask=x)["mask"] for x in ids]
        layers = [*coverage, *ids]
        return image, np.stack(mirror_labels(layers, self.labels) if self.mirrored else layers)


def _get_layer_parameters(transform: Any) -> dict[str, Any]:
    """Return the last call's parameters for a 2-D mask; empty if `transform` was not applied."""
    # PixelDropout draws arrays with the shape of the multi-channel mask.
    return {
        name: value[..., 0] if name.startswith("mask_") and np.ndim(value) == 3 else value
        for name, value in transform.get_applied_params().items()
    }


def _build_id_transform(step: Mapping[str, Any]) -> Any:
    """Return the transform for `step`, set to never interpolate a mask."""
    transform = build_transform(**step)
    transform.mask_interpolation = cv2.INTER_NEAREST
    transform.area_for_downscale = None  # overrides mask_interpolation in the resizing transforms
    return transform


def _turns_over(step: Mapping[str, Any]) -> bool:
    """By trial, since many transforms can: a rotation, for one, depends on its limits."""
    transform = build_transform(**{**step, "p": 1.0 if step.get("p", 1) else 0.0})
    quadrants = np.kron([[1, 2], [4, 3]], np.ones((64, 128))).astype(np.uint8)
    for seed in range(TRIALS):
        transform.set_random_seed(seed)
        try:
            moved = transform(image=quadrants, mask=quadrants)["mask"]
        except (ValueError, albumentations.augmentations.crops.transforms.CropSizeError):
            return False  # it needs a larger image, as a crop does
        x, y = np.array([np.argwhere(moved == q)[:, ::-1].sum(0) for q in (1, 2, 3, 4)]).T
        if (areas := np.bincount(moved.ravel(), minlength=5)[1:5]).all():
            x, y = x / areas, y / areas
            if max(x[0] - x[1], x[3] - x[2], y[0] - y[3], y[1] - y[2]) >= 0:
                return True
    return False
