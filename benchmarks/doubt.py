"""How well a model's verdicts tell bad images, and what they cost.

    python benchmarks/doubt.py MODEL_FOLDER HOME_DATA [OTHER_CLINICS_DATA]

Each fold meets its own scored cases, as they are and spoilt, and the other clinic's.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import skimage
from common import seconds
from PIL import Image

import dentseg
from dentseg.data.loading import load_unsplit
from dentseg.data.settings import FolderSettings
from dentseg.metrics.overlap import overlap_scores, pixel_counts
from dentseg.tasks.registry import build_task

random = np.random.default_rng(0)


def part(image, left, top, right, bottom):
    height, width = image.shape
    return image[int(top * height) : int(bottom * height), int(left * width) : int(right * width)]


def noisy(image, sd):
    return random.normal(image, sd).clip(0, 255).astype(np.uint8)


SPOILT = {
    "blank": lambda image: np.full_like(image, random.integers(256)),
    "noise": lambda image: noisy(np.full_like(image, 128), 50),
    "noisy, SD 25": lambda image: noisy(image, 25),
    "inverted": lambda image: 255 - image,
    "turned by 90°": lambda image: np.rot90(image, random.choice([1, 3])),
    "turned by 180°": lambda image: np.rot90(image, 2),
    "turned by 30°": lambda image: np.asarray(Image.fromarray(image).rotate(30, Image.BILINEAR)),
    "blurred by 0.5%": lambda image: cv2.GaussianBlur(image, (0, 0), image.shape[1] / 200),
    "top corner": lambda image: part(image, 0, 0, 0.3, 0.4),
    "top strip": lambda image: part(image, 0, 0, 1, 0.28),
    "ramus": lambda image: part(image, 0.82, 0.1, 1, 0.9),
    "chin": lambda image: part(image, 0.2, 0.85, 0.8, 1),
}
FIT = {"the dentition, cropped": lambda image: part(image, 0.2, 0.28, 0.8, 0.88)}


def main(model_folder, home, other=None):
    task = build_task({"kind": "teeth"})
    sets = [
        load_unsplit(Path(root), task, FolderSettings()) for root in filter(None, (home, other))
    ]
    photographs = sorted(Path(skimage.__file__).parent.glob("data/*.[pj][np]g"))
    counts, pairs = defaultdict(Counter), defaultdict(list)
    folds = sorted(Path(model_folder).glob("seed-0/fold-[0-9]*"))
    for index, fold in enumerate(folds):
        model = dentseg.load(fold, "cpu")
        scored = set(pd.read_csv(fold / "cases.csv", dtype=str).case)
        for data in sets:
            own = [case for case in data.cases if case.name in scored]
            for case in own if data is sets[0] else data.cases[index :: len(folds)]:
                found = model.predict(image := data.image(case).read())
                counts[data.name][found.status] += 1
                truth = data.mask(case).read()
                if found.quality is not None and truth.any():
                    tp, fp, fn, _ = pixel_counts(truth, found.mask).values()
                    pairs[data.name].append((found.quality, overlap_scores(tp, fp, fn)["dice"]))
                for name, spoil in (SPOILT | FIT).items() if data is sets[0] else ():
                    changed = np.ascontiguousarray(spoil(image))
                    status = model.limits.on_image(changed).status
                    counts[name][model.predict(changed).status if status == "ok" else status] += 1
        counts["photographs"].update(model.predict(path).status for path in photographs)
    table = pd.DataFrame(counts).T.reindex(columns=["ok", "doubtful", "rejected"])
    print(table.fillna(0).astype(int).to_string())
    for name, found in pairs.items():
        frame = pd.DataFrame(found, dtype=float)
        spearman, (expected, true) = frame.corr("spearman").iloc[0, 1], frame.mean()
        print(f"{name}: Spearman {spearman:.2f}; expected Dice {expected:.3f}, true {true:.3f}")
    image = sets[0].image(sets[0].cases[0]).read()
    off, on = (seconds(lambda c=c: model.predict(image, check=c), 20) for c in (False, True))
    print(f"The check adds {on / off - 1:.0%} to {1000 * off:.0f} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
