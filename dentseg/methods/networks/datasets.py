"""Augmented training samples, which depend on the seed, the epoch and the index alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch.utils.data import Dataset

from dentseg.data.cache import ArrayLocation, cache_entry
from dentseg.data.cases import Pixels
from dentseg.data.resize import Size, coverage, resize, resize_layers
from dentseg.data.targets import channels
from dentseg.methods.networks.augmentation import View
from dentseg.parallel import thread_map
from dentseg.terminal import progress


@dataclass(frozen=True)
class AugmentedDataset(Dataset[tuple[np.ndarray, np.ndarray]]):
    """Each image in each view, with its masks or its class's number. A key is (epoch, position)."""

    images: Sequence[Pixels]
    targets: Sequence[Pixels] | Sequence[int]
    size: Size
    views: Sequence[View]
    seed: int
    # Filled by `all_resized` before the workers start: under 1 kB per array, and no pixels.
    locations: dict[object, ArrayLocation | None] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.images) * len(self.views)

    def __getitem__(self, key: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        view, case = divmod(key[1], len(self.images))
        return self.views[view](*self.resized(case), mixed_seed(self.seed, *key))

    def resized(self, case: int) -> tuple[np.ndarray, np.ndarray]:
        """At the network's size, from the cache. A mask is its coverage, from 0 to 255."""
        image = self._read_derived(self.images[case], "resized", resize, self.size)
        target = self.targets[case]
        if not isinstance(target, Pixels):
            return image, np.array(target)
        if ids := self.id_layers:
            return image, self._read_derived(target, "layers", resize_layers, self.size, ids)
        return image, self._read_derived(target, "coverage", coverage, self.size)

    def _read_derived(
        self, pixels: Pixels, kind: str, compute: Callable[..., np.ndarray], *settings: object
    ) -> np.ndarray:
        """Return a writable copy of `pixels.derive(...)`, verifying each cache entry only once."""
        if pixels.digest is None:
            return np.array(pixels.derive(kind, compute, *settings))
        key = pixels.get_cache_key(*settings)
        location = self.locations.get((kind, key))
        if location is None or (array := location.read_array()) is None:
            array = pixels.derive(kind, compute, *settings)
            self.locations[kind, key] = ArrayLocation.find(cache_entry(kind, key), array)
        return array

    @property
    def id_layers(self) -> int:
        return self.views[0].id_layers

    def coverage(self, target: np.ndarray) -> np.ndarray:
        """A target's masks, as classes × height × width and without any ids."""
        return channels(target)[: -self.id_layers or None]

    def all_resized(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        cases = range(len(self.images))
        return progress(thread_map(self.resized, cases), "Resizing", len(cases))


def mixed_seed(*parts: int) -> int:
    """One seed from several numbers, with no two combinations alike."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0])
