"""GLCM features beside scikit-image's, and one fold of the full HGWO-PSO search."""

from pathlib import Path

import numpy as np
from common import parser, radiograph, seconds
from skimage.feature import graycomatrix, graycoprops

from dentseg.cli.config.compose import compose_one
from dentseg.data.loading import load_dataset
from dentseg.data.resize import resize
from dentseg.data.settings import DataSettings
from dentseg.methods import Run
from dentseg.methods.features.texture import enhance, glcm_features
from dentseg.methods.storage import build_method
from dentseg.tasks.registry import build_task


def with_scikit_image(image):
    glcm = graycomatrix(enhance(image) // 4, [1], np.radians([0, 45, 90, 135]), 64, True, True)
    return [
        graycoprops(glcm, name)
        for name in ("contrast", "correlation", "ASM", "homogeneity", "entropy")
    ]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("root", type=Path, nargs="?", help="labelled data; else phantoms")
    task = build_task({"kind": "restorations"})
    data = load_dataset(options.parse_args().root or task.phantoms(265), task, DataSettings(), 5)
    image = resize(radiograph(data.require_valid().cases[0].image), (2775, 1504))
    ours, theirs = seconds(lambda: glcm_features(image)), seconds(lambda: with_scikit_image(image))
    print(f"features of 2775×1504: {1000 * ours:.1f} ms, {theirs / ours:.1f}× scikit-image's speed")

    training = task.training_set(data, [case for case in data.cases if data.split[case.name]])
    method = build_method(compose_one("train", ["task=restorations"])["method"])
    taken = seconds(lambda: method.fit(training, Run(0, Path())), repeats=1)
    print(f"10 × 100 search and tuning on {len(training.images)} cases: {taken:.1f} s")
