"""`dentseg check` on Tufts-sized pairs: cold, then again unchanged; and the boundary scores."""

import os
import tempfile
from pathlib import Path

from common import alone, parser, peak_memory_mb, phantom_pair, seconds, write_tufts_like

from dentseg.cli.main import main
from dentseg.data.loading import load_dataset
from dentseg.data.settings import DataSettings
from dentseg.metrics.boundary import boundary_scores
from dentseg.tasks.registry import build_task
from dentseg.terminal import console


def check(root):
    console.quiet = True
    cold = seconds(lambda: main(["check", f"data.root={root}", f"output={root}-out"]), 1, False)
    task = build_task({"kind": "teeth", "name": "teeth"})
    warm = seconds(lambda: load_dataset(root, task, DataSettings(), 5).require_valid(), 1, False)
    return cold, warm, peak_memory_mb()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("counts", type=int, nargs="*", default=[100, 1000])
    for count in options.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["DENTSEG_CACHE"] = f"{scratch}/cache"
            cold, warm, memory = alone(check, write_tufts_like(Path(scratch, "data"), count))
            print(f"{count:6} pairs: {cold:6.1f} s, again {warm:.2f} s, {memory:.0f} MB")

    (image, truth), (_, other) = phantom_pair(0), phantom_pair(1)
    for title, mask in (("a clean mask", other), ("a thresholded one", image > 110)):
        for spacing in ((1, 1), (0.1, 0.12)):
            taken = seconds(lambda m=mask, s=spacing: boundary_scores(truth, m, s, 2))
            print(f"boundary scores of {title}, spacing {spacing}: {1000 * taken:.0f} ms")
