"""What the benchmarks share."""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from dentseg.data.discovery.folders import image_files
from dentseg.data.formats.images import read_image
from dentseg.data.phantoms.panoramic import draw_panoramic
from dentseg.data.resize import resize, resize_mask
from dentseg.parallel import thread_map

TUFTS_SIZE = (1615, 840)


def parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description)


def scored_folds(description: str | None) -> Iterator[tuple]:
    """Each fold on the command line: its folder, its model, and its scored images with masks."""
    import pandas as pd  # these would count in other benchmarks' memory

    import dentseg
    from dentseg.data.loading import load_unsplit
    from dentseg.data.settings import FolderSettings
    from dentseg.tasks.registry import build_task

    options = parser(description)
    options.add_argument("data", type=Path, help="the folder that it was trained on")
    options.add_argument("folds", type=Path, nargs="+", help="finished folds of task=teeth")
    given = options.parse_args()
    data = load_unsplit(given.data, build_task({"kind": "teeth"}), FolderSettings())
    cases = {case.name: case for case in data.cases}
    for fold in given.folds:
        scored = [cases[name] for name in pd.read_csv(fold / "cases.csv", dtype=str).case]
        pairs = [(data.image(case).read(), data.mask(case).read()) for case in scored]
        yield fold, dentseg.load(fold), pairs


def seconds(work: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> float:
    """The median."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def alone(work: Callable, *arguments: object):
    """In a fresh process, so that its imports and its memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def peak_memory_mb() -> float:
    """Of this process. Unlike getrusage, it starts afresh in a child."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def phantom_pair(index: int) -> tuple[np.ndarray, np.ndarray]:
    image, mask = draw_panoramic(np.random.default_rng(index), "filling")
    return resize(image, TUFTS_SIZE), resize_mask(mask, TUFTS_SIZE)


def radiograph(path: Path | None) -> np.ndarray:
    """The given file, or the first in the given folder, or else a phantom."""
    if path is None:
        return phantom_pair(0)[0]
    return read_image(image_files(path)[0] if path.is_dir() else path)


def write_tufts_like(root: Path, count: int, drawn: int = 100) -> Path:
    """RGB JPEG pairs of Tufts' size. Past `drawn`, phantoms repeat with other texture."""
    images, masks = root / "Radiographs", root / "Segmentation" / "teeth_mask"
    images.mkdir(parents=True)
    masks.mkdir(parents=True)
    pairs = list(thread_map(phantom_pair, range(min(count, drawn))))

    def write(index: int) -> None:
        image, mask = pairs[index % len(pairs)]
        if index >= len(pairs):
            texture = np.random.default_rng(index).normal(0, 14, (48, 96)).astype(np.float32)
            image = (image + resize(texture, TUFTS_SIZE)).clip(0, 255).astype(np.uint8)
        Image.fromarray(image).convert("RGB").save(images / f"{index}.JPG", quality=90)
        Image.fromarray(mask).convert("RGB").save(masks / f"{index}.jpg")

    list(thread_map(write, range(count)))
    return root
