"""Schedule decoding, prediction and output for many images, in order and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

from dentseg.data.targets import RegionMasks
from dentseg.methods import Method
from dentseg.parallel import cores, split_batches, thread_map
from dentseg.tasks import Task

MAX_STAGE_BYTES = 2 * 10**9  # estimated, for the images in one stage; a larger image runs alone
IMAGES_PER_CORE = 4  # decoded at once when the stages alternate

type SizedItem = tuple[int, Any]  # an image's estimated bytes, and its state between two stages
get_byte_count = itemgetter(0)


@dataclass(frozen=True)
class Pipeline:
    """Runs three stages on each item: `read`, `predict` and `finish`.

    `read` and `finish` run in threads. `predict` runs in the caller's thread, unless the method
    is `parallel` and takes no batches.
    """

    batch_size: int
    parallel: bool
    bytes_per_pixel: int

    @classmethod
    def from_method(cls, method: Method, task: Task, prediction_count: int = 1) -> Self:
        """`prediction_count` is the number of predictions that are averaged for one image."""
        has_regions = task.target_type.kind == RegionMasks.kind
        mask_count = len(method.label_set.names) if has_regions else 1
        # The image, and per class a float32 probability and each prediction's mask.
        bytes_per_pixel = 1 + mask_count * (4 + prediction_count)
        return cls(method.get_batch_size(), method.parallel, bytes_per_pixel)

    def run[Item, Decoded, Predicted, Result](
        self,
        items: Iterable[tuple[int, Item]],
        read: Callable[[Item], Decoded],
        predict: Callable[[Sequence[Decoded]], Sequence[Predicted]],
        finish: Callable[[Predicted], Result],
    ) -> Iterator[Result]:
        """Yield the result of `finish` for each of `items`, which are (pixel count, item) pairs."""

        def run_stages(item: Item) -> Result:
            return finish(predict([read(item)])[0])

        sized_items = ((self.bytes_per_pixel * pixel_count, item) for pixel_count, item in items)
        results: Iterable[SizedItem]
        if self.batch_size > 1:
            predicted = self._predict(predict, self._map(read, sized_items))
            results = self._map(finish, predicted)
        elif cores() == 1:  # a thread would only add overhead
            return (run_stages(item) for _, item in items)
        elif self.parallel:
            results = self._map(run_stages, sized_items)
        else:
            results = self._alternate_stages(sized_items, read, predict, finish)
        return (result for _, result in results)

    def _alternate_stages(
        self,
        items: Iterable[SizedItem],
        read: Callable[[Any], Any],
        predict: Callable[[Any], Any],
        finish: Callable[[Any], Any],
    ) -> Iterator[SizedItem]:
        """Run no thread beside `predict`, which may use every core itself and is timed."""
        for chunk in split_batches(
            items, IMAGES_PER_CORE * cores(), get_byte_count, MAX_STAGE_BYTES
        ):
            decoded = list(self._map(read, chunk))
            predicted = list(self._predict(predict, decoded))
            yield from self._map(finish, predicted)

    def _map(self, stage: Callable[[Any], Any], items: Iterable[SizedItem]) -> Iterator[SizedItem]:
        return thread_map(
            lambda item: (item[0], stage(item[1])),
            items,
            min_lookahead=self.batch_size,
            get_byte_count=get_byte_count,
            max_bytes=MAX_STAGE_BYTES,
        )

    def _predict(
        self, predict: Callable[[Any], Any], items: Iterable[SizedItem]
    ) -> Iterator[SizedItem]:
        for batch in split_batches(items, self.batch_size, get_byte_count, MAX_STAGE_BYTES):
            byte_counts, decoded = zip(*batch, strict=True)
            yield from zip(byte_counts, predict(decoded), strict=True)
