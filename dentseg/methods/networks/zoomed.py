"""Training samples for both passes of a zoom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dentseg.data.resize import fit_within, resize, resize_channels, resize_layers, size_of
from dentseg.methods.networks.crop_resize import resize_crop
from dentseg.methods.networks.datasets import AugmentedDataset, mixed_seed
from dentseg.methods.networks.ectopic import LoneTooth, paste_teeth
from dentseg.methods.zoom import Box, Zoom

WHOLE_SHARE = 1 / 8  # of the samples; each shows four images
JITTER = 0.02  # of the image: how far a box's side is off, as the first pass would be
LOOSE_SHARE = 0.15  # of crops, as after a false find, and of whole images, as if cropped already
TOOTHLESS_SHARE = 0.05  # else the network learns that every crop has teeth in its middle
ECTOPIC_SHARES = 0.2, 0.6  # of crops, and of whole images
BLUR_SIDE = 128  # pixels: the resolution of the wide blur in `_toothless`
WHOLE = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class ZoomedDataset(AugmentedDataset):
    """Mostly crops around the true masks, and at times whole images at half the size.

    Four of those make one sample, so that both kinds share a batch and its normalisation.
    `size` is that of the cached copies that the crops are cut from.
    """

    zoom: Zoom
    mask_boxes: Sequence[Box]  # by case, from `measure_boxes`
    varied: bool  # False gives each case's exact crop, for validation
    ectopic_teeth: Sequence[LoneTooth] = ()

    def __getitem__(self, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        view, case = divmod(key[1], len(self.images))
        random = np.random.default_rng(mixed_seed(self.seed, *key))
        if not (self.varied and random.random() < WHOLE_SHARE):
            return self._build_sample(view, case, False, random)
        cases = [case, *random.integers(len(self.images), size=3)]
        tiles = zip(*(self._build_sample(view, i, True, random) for i in cases), strict=True)
        images, masks = (
            resize_channels(np.block([[a, b], [c, d]]), size_of(a[0])) for a, b, c, d in tiles
        )
        masks[len(masks) - self.id_layers :] = 0  # the first pass only locates
        return images, masks

    def _build_sample(
        self, view: int, case: int, whole: bool, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one augmented crop, or with `whole` one tile, at the network's input size."""
        image, masks = self.resized(case)
        mask_box = self.mask_boxes[case]
        if self.ectopic_teeth and random.random() < ECTOPIC_SHARES[whole]:
            paste_teeth(self.ectopic_teeth, image, masks, random)
            mask_box = _find_mask_box(self.coverage(masks))
        box = self.zoom.usual.expand_to(mask_box)
        window = (_varied(box, whole, random) if self.varied else box).window(size_of(image))
        image = resize_crop(image[window], self.zoom.size)
        masks = resize_layers(masks[..., *window], self.zoom.size, self.id_layers, resize_crop)
        shows_teeth = masks.ndim == 2 or self.id_layers
        if self.varied and shows_teeth and random.random() < TOOTHLESS_SHARE:
            image = _toothless(image, self.coverage(masks).max(0), random)
            masks = np.zeros_like(masks)
        return self.views[view](image, masks, int(random.integers(2**31)))


def measure_boxes(dataset: AugmentedDataset) -> tuple[Box, list[Box]]:
    """Return `Box.usual` of the masks and the box of each case's masks, in one pass."""
    mask_boxes = []

    def iterate_coverage() -> Iterator[np.ndarray]:
        for _, target in dataset.all_resized():
            coverage = dataset.coverage(target)
            mask_boxes.append(_find_mask_box(coverage))
            yield coverage

    return Box.usual(iterate_coverage()), mask_boxes


def _find_mask_box(coverage: np.ndarray) -> Box:
    return Box.from_mask(coverage[:, ::4, ::4].max(0) > 127)


def _varied(box: Box, whole: bool, random: np.random.Generator) -> Box:
    """Somewhere between the box and the whole image."""
    looseness = random.random() if random.random() < LOOSE_SHARE else float(whole)
    sides = np.add(box, looseness * np.subtract(WHOLE, box))
    reach = min(JITTER, (box.right - box.left) / 8, (box.bottom - box.top) / 8)
    return Box(*(sides + random.uniform(-1.5, 1.5, 4) * reach).clip(0, 1).tolist())


def _toothless(image: np.ndarray, mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With the teeth painted over in the grey of their surroundings."""

    reach = 2 * round(image.shape[1] / 96) + 1
    kept = (cv2.dilate(mask, np.ones((reach, reach))) == 0).astype(np.float32)
    around = _blur_downscaled(kept * image) / (_blur_downscaled(kept) + 1e-6)
    weight = cv2.GaussianBlur(kept, (0, 0), 1 / 192 * image.shape[1])
    painted = weight * image + (1 - weight) * random.normal(around, 2)
    return painted.clip(0, 255).astype(np.uint8)


def _blur_downscaled(array: np.ndarray) -> np.ndarray:
    """Return a Gaussian blur with a sigma of 1/24 of the width, computed at a lower resolution."""
    small = resize(array, fit_within(size_of(array), BLUR_SIDE))
    blurred = cv2.GaussianBlur(small, (0, 0), small.shape[1] / 24, borderType=cv2.BORDER_REFLECT)
    return resize(blurred, size_of(array))
