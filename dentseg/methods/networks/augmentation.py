"""Albumentations pipelines from the `views` setting, with the labels following each mirror."""

from collections.abc import Mapping, Sequence
from typing import Any

import albumentations
import cv2
import numpy as np

from dentseg.data.targets import LabelSet, swap_sides
from dentseg.errors import UserError, require_choice

Views = dict[str, list[dict[str, Any]]]  # a name → the transforms of one pipeline
# These mirror some images and not others, in ways that the labels cannot follow.
UNTRACKED_MIRRORS = (albumentations.D4, albumentations.SquareSymmetry, albumentations.Transpose)


class View:
    """One pipeline. An epoch shows each training image once through each."""

    id_layers = 0  # how many of a target's last layers hold ids, which must not be averaged

    def __init__(self, name: str, steps: Sequence[Mapping[str, Any]], labels: LabelSet) -> None:
        transforms = [build_transform(**step) for step in steps]
        self.transforms = transforms
        self.labels = labels
        self.flips = [t for t in transforms if isinstance(t, albumentations.HorizontalFlip) and t.p]
        if self.flips:
            labels.require_mirrors(f"views.{name}")
        if labels.mirrors and any(isinstance(t, UNTRACKED_MIRRORS) for t in transforms):
            raise UserError(
                f"The classes name sides, so views.{name} may mirror by HorizontalFlip only."
            )

    @classmethod
    def all_of(cls, views: Views, labels: LabelSet) -> list["View"]:
        """Refuses transforms that do not exist, and mirrors that would teach the wrong side."""
        if not views:
            raise UserError("views is empty. Give it one pipeline at least, such as `as_is: []`.")
        return [cls(name, steps, labels) for name, steps in views.items()]

    def __call__(
        self, image: np.ndarray, target: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both come back channels first. `target` is a class, findings' flags, or coverage."""
        if target.ndim < 2:
            image = self.apply_transforms(seed, image=image)["image"][None]
            if not self.mirrored:
                return image, target
            order = self.labels.mirror_order
            return image, target[order] if target.ndim else np.array(order[target])
        image, masks = self.transform_with_masks(image, target, seed)
        return image, swap_sides(masks, self.labels) if self.mirrored else masks

    def transform_with_masks(
        self, image: np.ndarray, masks: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `image` and `masks` transformed and channels first, without swapping sides."""
        channels_last = masks if masks.ndim == 2 else cv2.merge(list(masks))
        data = self.apply_transforms(seed, image=image, mask=channels_last)
        return data["image"][None], np.atleast_3d(data["mask"]).transpose(2, 0, 1)

    def apply_transforms(self, seed: int, **data: np.ndarray) -> dict[str, np.ndarray]:
        """Run the pipeline on albumentations' targets `image` and, optionally, `mask`.

        Each transform gets its own seed. `Compose` would give all the same random numbers, and
        so correlate their decisions to apply.
        """
        if not self.transforms:
            return data
        seeds = np.random.SeedSequence(seed).generate_state(len(self.transforms)).tolist()
        for transform, transform_seed in zip(self.transforms, seeds, strict=True):
            # Preview the decision, since seeding NumPy's generator is slow.
            transform.py_random.seed(transform_seed)
            if transform.should_apply():
                transform.set_random_seed(transform_seed)
                data = transform(**data)
            else:
                transform.params = {}
        return data

    @property
    def mirrored(self) -> bool:
        """A transform has parameters only if the last call applied it."""
        return sum(bool(flip.get_applied_params()) for flip in self.flips) % 2 == 1


def build_transform(name: str = "", **arguments: Any) -> Any:
    """One step of a view."""
    known = {
        title: kind
        for title, kind in vars(albumentations).items()
        if isinstance(kind, type) and issubclass(kind, albumentations.BasicTransform)
    }
    require_choice("A transform's name", name, known)
    try:
        return known[name](**arguments, strict=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"The transform {name} refuses its settings: {error}") from error
