"""Share a workstation's GPUs between jobs, with a file lock for each place on each."""

import math
import os
import platform
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product

from filelock import FileLock, Timeout

from dentseg.data.cache import cache_root
from dentseg.files import digest


def visible_gpus() -> list[str]:
    """Names that hold across processes that see different GPUs."""
    import torch

    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(index) for index in range(count)]


def get_gpu_memory_sizes() -> list[int]:
    """Return the total bytes of each visible GPU."""
    import torch

    indices = range(len(visible_gpus()))
    return [torch.cuda.get_device_properties(index).total_memory for index in indices]


@contextmanager
def free_gpu(per_gpu: int, needed_bytes: int = 0) -> Iterator[tuple[str, int]]:
    """Wait for room, and yield the device and the places taken.

    Every GPU gets a job before any gets a second. One that needs the memory takes several places.
    """
    import torch

    folder = cache_root() / "slots"
    folder.mkdir(parents=True, exist_ok=True)
    gpus = [digest([platform.node(), gpu.strip()])[:16] for gpu in visible_gpus()]
    needs = [_places(per_gpu, needed_bytes, index) for index in range(len(gpus))]
    while True:
        for first, (index, gpu) in product(range(per_gpu), enumerate(gpus)):
            if first + needs[index] > per_gpu:
                continue
            with ExitStack() as held:
                try:
                    for place in range(first, first + needs[index]):
                        held.enter_context(FileLock(folder / f"{gpu}-{place}", timeout=0))
                except Timeout:
                    continue
                held.callback(torch.cuda.empty_cache)  # the next job may be on another GPU
                yield f"cuda:{index}", needs[index]
                return
        time.sleep(1)


def _places(per_gpu: int, needed_bytes: int, index: int) -> int:
    import torch

    # A GPU that cannot be asked fails with a full explanation when the job starts.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if needed_bytes:
            place = torch.cuda.get_device_properties(index).total_memory / per_gpu
            return min(per_gpu, math.ceil(needed_bytes / place))
    return 1
