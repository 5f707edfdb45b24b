import json
import multiprocessing
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset

from dentseg.cli.main import main
from dentseg.data.loading import load_dataset
from dentseg.data.phantoms.panoramic import draw_panoramic
from dentseg.data.resize import resize, resize_mask
from dentseg.data.settings import DataSettings
from dentseg.tasks.registry import build_task

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared" / "data"
DENTSEG = [sys.executable, "-m", "dentseg"]
ENCODERS = sorted(path.stem for path in (REPOSITORY / "dentseg/conf/encoder").glob("*.yaml"))
ENCODERS = [name for name in ENCODERS if name not in ("dinov2-small", "vit-tiny")]  # one scale
DECODERS = sorted(path.stem for path in (REPOSITORY / "dentseg/conf/decoder").glob("*.yaml"))
SECRETS = {"PatientName": "Doe^Secretjane", "PatientBirthDate": "19570304", "PatientID": "ZX9931Q"}
# For tests that select an architecture. The overrides of SMALL_NETWORK would replace its values.
SMALL_RECIPE = [
    *("encoder.pretrained=false", "device=cpu"),
    *("width=64", "height=64", "epochs=1", "batch_size=4", "lr=3e-3"),
]
SMALL_DECODER = "decoder.channels=[16,16,16,16,8]"
SMALL_ENCODER = ["encoder.name=small", "encoder.timm=test_efficientnet"]
SMALL_NETWORK = [*SMALL_ENCODER, SMALL_DECODER, *SMALL_RECIPE]
MOBILENET = ["encoder=mobilenetv3-small", *SMALL_RECIPE]


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)
    return path


@cache
def draw_phantom(seed, restoration):
    return draw_panoramic(np.random.default_rng(seed), restoration)


def picture(seed=0, size=(150, 70), restoration="filling"):
    image, mask = (array.copy() for array in draw_phantom(seed, restoration))
    return resize(image, size), resize_mask(mask, size)


def write_set(root, count=10, images="images", masks="masks", first_seed=0):
    rows = ["image,label,device"]
    for index in range(count):
        label = ("filling", "bridge")[index % 2]
        image, mask = picture(first_seed + index, (150 + index % 3, 70), label)
        save(root / images / f"{index}.png", image)
        save(root / masks / f"{index}.png", mask)
        rows.append(f"{index}.png,{label},{'old' if index < count / 2 else 'new'}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def write_dicom(path, stored, photometric="MONOCHROME2", **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    file.set_pixel_data(stored.astype(np.uint16), photometric, 12)
    file.update(SECRETS | {"ImagerPixelSpacing": [0.1, 0.2]} | tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def open_set(root, task="teeth", folds=2, **settings):
    return load_dataset(root, build_task({"kind": task}), DataSettings(**settings), folds)


def run(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def train(root, runs, *settings):
    """The folders of all finished folds in `runs`."""
    run("train", f"data.root={root}", f"runs={runs}", *settings)
    return finished(runs)


def finished(runs):
    return sorted(path.parent for path in Path(runs).glob("*/*/seed-*/fold-*/result.json"))


def result(fold):
    return json.loads((fold / "result.json").read_text())


def table(path):
    return pd.read_csv(path, dtype={"case": str, "label": str, "predicted": str})


def read_mask(path):
    return np.asarray(Image.open(path)) > 0


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def start_forked(function, *arguments):
    """Call `function` in a forked process, which skips the imports, and exit with its result."""

    def run_child():
        os.setsid()  # a signal to the child's process group must not reach pytest
        sys.exit(function(*arguments))

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    return process


def modules_loaded_by(*arguments):
    """Run a command in a fresh interpreter."""
    script = (
        "import sys; from dentseg.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())
