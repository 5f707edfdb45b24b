"""Score finished folds of task=numbering on akudental by its authors' own definitions.

    python benchmarks/akudental_scores.py BENCHMARK [PER_IMAGE.csv]

BENCHMARK is a folder in runs/. The table has the authors' scores of each image, in the columns
image, unet_dice and maskrcnn_mask_map; with it, their means are given on the same images.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from dentseg.data.formats.instance_file import read_instances
from dentseg.data.resize import resize_labels
from dentseg.data.teeth.mouth import Mouth
from dentseg.runs.reading import read_benchmark

ON_TOP = ("Bridge", "Filling", "Implant")  # each overwrites the teeth, and those before it
FOLD_SCORES = ("numbered_f1", "detection_f1", "panoptic_quality", "tooth_dice", "mouths_right")
FOLD_SCORES += ("mask_ap", "mask_ap50", "mask_ap_teeth")


def label_map(mouth):
    labels = mouth.numbers()
    for value, name in enumerate(ON_TOP, 1):
        labels[mouth.mask(name)] = value
    return resize_labels(labels, (512, 512))


def their_dice(truth, predicted):
    """The mean over the classes in either map, background included."""
    first, second = label_map(truth).ravel(), label_map(predicted).ravel()
    sizes = np.bincount(first, minlength=256) + np.bincount(second, minlength=256)
    shared = np.bincount(first[first == second], minlength=256)
    return np.mean(2 * shared[sizes > 0] / sizes[sizes > 0])


def fold_row(benchmark, record, published):
    dice = [
        their_dice(
            *(read_instances(f, case, Mouth) for f in (benchmark.previews, record.folder / "masks"))
        )
        for case in record.cases.index
    ]
    row = {"their_dice": np.mean(dice), "image_mask_ap": record.cases["mask_ap"].mean()}
    row |= {name: record.result["metrics"][name] for name in FOLD_SCORES}
    if published is not None:
        row |= (
            published.loc[record.cases.index, ["unet_dice", "maskrcnn_mask_map"]].mean().to_dict()
        )
    return row


if __name__ == "__main__":
    benchmark = read_benchmark(Path(sys.argv[1]))
    published = (
        pd.read_csv(sys.argv[2], dtype={"image": str}, index_col=0) if sys.argv[2:] else None
    )
    models = defaultdict(dict)
    for record in benchmark.records:
        models[record.model][record.fold] = fold_row(benchmark, record, published)
    for model, rows in models.items():
        folds = pd.DataFrame(rows)
        later = folds.loc[:, folds.columns >= 2].mean(axis=1)
        summary = {"mean": folds.mean(axis=1), "sd": folds.std(axis=1), "2 on": later}
        print(f"{model}\n{folds.assign(**summary).round(4).to_string()}\n")
