"""From a JPEG to its dental chart with a numbering bundle, beside the same model under PyTorch."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import parser, seconds

import dentseg
from dentseg.inference.folders import predict_folder
from dentseg.terminal import console
from dentseg.writers import OutputOptions

IMAGES = 24


def timings(model, files, scratch):
    """For all the files: one by one in Python, and as a folder without and with pictures."""
    images = scratch / "images"
    yield "predict(...).chart()", seconds(lambda: [model.predict(f).chart() for f in files], 3)
    for overlays in (False, True):
        how = OutputOptions(overlays=overlays)
        taken = seconds(lambda how=how: predict_folder(model, images, scratch / "out", how), 3)
        yield f"predict overlays={overlays}", taken
    shutil.rmtree(scratch / "out")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("fold", type=Path, help="a finished fold of task=numbering")
    options.add_argument("bundle", type=Path, help="its export")
    options.add_argument("images", type=Path, help="a folder of radiographs")
    given, console.quiet = options.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "images").mkdir()
        files = [
            shutil.copy(f, scratch / "images") for f in sorted(given.images.iterdir())[:IMAGES]
        ]
        trained = dentseg.load(given.fold, "cpu")
        eager = seconds(lambda: [trained.predict(file).chart() for file in files], 1)
        print(f"the fold under PyTorch: {1000 * eager / len(files):.0f} ms an image")
        for name, taken in timings(dentseg.load(given.bundle), files, scratch):
            print(f"bundle, {name}: {1000 * taken / len(files):.0f} ms, {eager / taken:.2f}×")
        command = [sys.executable, "-m", "dentseg", "predict", f"model={given.bundle}"]
        command += [f"input={files[0]}", f"output={scratch / 'one'}"]
        cold = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        print(f"one image in a new process: {cold:.2f} s")
