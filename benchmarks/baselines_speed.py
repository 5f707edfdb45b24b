"""Classifiers and baselines through `train` and `predict`, on small and on large phantoms.

Times are the processor's, without imports and with a full cache. Each is also given as a multiple
of its task's first method, which never looks at an image. The networks start from random weights.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from common import parser
from PIL import Image

import dentseg
from dentseg.data.formats.tables import write_table
from dentseg.data.phantoms.panoramic import RESTORATIONS, draw_panoramic
from dentseg.data.phantoms.slices import draw_tooth
from dentseg.data.resize import resize, resize_mask
from dentseg.inference.export.bundle import export_bundle
from dentseg.inference.folders import predict_folder
from dentseg.terminal import console
from dentseg.writers import OutputOptions

# Cases, and the sizes of a panoramic and of a slice.
SETS = {"small": (20, (640, 320), (128, 160)), "large": (60, (2880, 1504), (640, 800))}
PREDICTED = 10
STEP = "trainer.max_steps=1"  # all that is around the training, which the data's size changes
RANDOM = f"{STEP} encoder.pretrained=false"
METHODS = {
    "teeth": ["atlas", "tiles", "dbscan", "esfcm-paper"],
    "restorations": ["majority", "knn-grid", "hgwo-pso-svm", f"cnn {STEP}"],
    "findings": ["majority", "svm", f"transfer {RANDOM}", f"transfer encoder=vit-tiny {RANDOM}"],
    "caries": ["majority", "knn"],
}


def write_sets(root, count, panoramic_size, slice_size):
    def save(folder, name, pixels):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / folder / name, compress_level=1, quality=90)

    mouths, slices = [], []
    for index in range(count):
        random, kind = np.random.default_rng(index), RESTORATIONS[index % len(RESTORATIONS)]
        image, mask = draw_panoramic(random, kind)
        save("mouths/images", f"{index}.jpg", resize(image, panoramic_size))
        save("mouths/masks", f"{index}.png", resize_mask(mask, panoramic_size))
        mouths.append({"image": index, "label": kind, "findings": kind})
        ((image, _),) = draw_tooth(random, index % 5, 1)
        save("slices/images", f"{index}.png", resize(image, slice_size))
        slices.append({"image": index, "label": index % 5})
    write_table(root / "mouths/labels.csv", mouths)
    write_table(root / "slices/labels.csv", slices)


def processor_seconds(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def timings(settings, data, scratch):
    """A fold in seconds, and then an image in milliseconds, by the fold and by its bundle."""
    given = [*settings, f"data.root={data}", "device=cpu"]
    dentseg.train(*given, f"runs={scratch / 'warm-up'}")
    taken, rows = processor_seconds(dentseg.train, *given, f"runs={scratch / 'runs'}")
    yield taken
    fold, images = Path(rows.folder[0]), scratch / "images"
    images.mkdir()
    for file in sorted((data / "images").iterdir())[:PREDICTED]:
        os.link(file, images / file.name)
    export_bundle(fold, scratch / "bundle")
    for index, model in enumerate(dentseg.load(path, "cpu") for path in (fold, scratch / "bundle")):
        model.predict(file)  # warms it up
        output = scratch / f"output-{index}"
        taken, _ = processor_seconds(predict_folder, model, images, output, OutputOptions())
        yield 1000 * taken / PREDICTED


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("tasks", nargs="*", default=list(METHODS))
    tasks, console.quiet = options.parse_args().tasks, True
    print("| Set | Settings | A fold | An image | By its bundle |\n|---|---|---|---|---|")
    for title, drawn in SETS.items():
        with tempfile.TemporaryDirectory() as folder:
            root, os.environ["DENTSEG_CACHE"] = Path(folder), f"{folder}/cache"
            write_sets(root, *drawn)
            for task in tasks:
                data, floor = root / ("slices" if task == "caries" else "mouths"), None
                for method in METHODS[task]:
                    settings = [f"task={task}", *f"method={method}".split()]
                    times = np.array([*timings(settings, data, Path(tempfile.mkdtemp(dir=root)))])
                    floor = times if floor is None else floor
                    cells = zip(times, ("s", "ms", "ms"), times / floor, strict=True)
                    figures = " | ".join(f"{t:.1f} {unit}, {r:.1f}×" for t, unit, r in cells)
                    print(f"| {title} | {' '.join(settings)} | {figures} |", flush=True)
