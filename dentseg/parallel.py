"""Spread work on images over the cores. Decoders and NumPy release the GIL, so threads do."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # of a loader's processes


def available_cores() -> int:
    """All that the system lets this process run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores() -> int:
    """The cores that this job may use; a parallel sweep gives each job its share."""
    if share := os.environ.get("OMP_NUM_THREADS"):
        return int(share.split(",")[0])
    return available_cores()


def thread_map[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    min_lookahead: int = 0,
    get_byte_count: Callable[[Item], float] = lambda _: 0,
    max_bytes: float = math.inf,
) -> Iterator[Result]:
    """Like `map`, in order, and only a few items ahead so that memory stays flat.

    It runs two items per thread ahead, or `min_lookahead` if that is more. The items in progress
    take at most `max_bytes` together; a larger item runs alone.
    """
    thread_count = cores()
    lookahead = max(2 * thread_count, min_lookahead)
    with ThreadPoolExecutor(thread_count) as pool:
        futures: deque[Future[Result]] = deque()
        byte_counts: deque[float] = deque()
        for item in items:
            byte_counts.append(get_byte_count(item))
            while futures and sum(byte_counts) > max_bytes:
                byte_counts.popleft()
                yield futures.popleft().result()
            futures.append(pool.submit(work, item))
            if len(futures) > lookahead:
                byte_counts.popleft()
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def map_batch[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], item_count: int
) -> Iterator[Result]:
    """Apply `work` to the `item_count` items of a batch: in threads, unless there is only one."""
    if item_count == 1:
        return map(work, items)
    return thread_map(work, items, min_lookahead=item_count)


def split_batches[Item](
    items: Iterable[Item],
    batch_size: int,
    get_byte_count: Callable[[Item], float],
    max_bytes: float,
) -> Iterator[list[Item]]:
    """Yield lists of up to `batch_size` items and `max_bytes`; a larger item is its own batch."""
    batch: list[Item] = []
    for item in items:
        if batch and sum(map(get_byte_count, [*batch, item])) > max_bytes:
            yield batch
            batch = []
        batch.append(item)
        if len(batch) == batch_size:
            yield batch
            batch = []
    if batch:
        yield batch
