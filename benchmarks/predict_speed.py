"""From 1615×840 JPEGs to masks on disk, on the CPU: a bundle beside a plain eager SMP script."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import parser, seconds, write_tufts_like
from PIL import Image

import dentseg
from dentseg.inference.folders import predict_folder
from dentseg.methods.networks.models.wrappers import IMAGENET_MEAN, IMAGENET_STD
from dentseg.terminal import console
from dentseg.writers import OutputOptions

IMAGES = 24
OUTPUTS = {
    "masks alone": OutputOptions(overlays=False, review=False),
    "with the review page": OutputOptions(overlays=False),
    "with overlays too": OutputOptions(),
}


@torch.no_grad()
def plain_script(network, size, images, output):
    mean, std = torch.tensor(IMAGENET_MEAN), torch.tensor(IMAGENET_STD)
    for path in images.iterdir():
        image = Image.open(path).convert("RGB")
        small = (torch.tensor(np.array(image.resize(size, Image.BILINEAR))) / 255 - mean) / std
        logits = network(small.permute(2, 0, 1)[None].contiguous())
        logits = torch.nn.functional.interpolate(logits, image.size[::-1], mode="bilinear")
        Image.fromarray(np.uint8(logits[0, 0].numpy() > 0) * 255).save(output / f"{path.stem}.png")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("fold", type=Path, help="a finished U-Net fold, for the plain script")
    options.add_argument("bundles", type=Path, nargs="+", help="its exports, or other models'")
    options.add_argument("--images", type=Path, help="a folder of JPEGs, instead of phantoms")
    options.add_argument("--quick", action="store_true", help="only the first ratio, timed once")
    given, console.quiet = options.parse_args(), True
    (trained,) = dentseg.load(given.fold, "cpu").members
    network = trained.build(pretrained=False).eval()
    network.load_state_dict(trained.network.body.state_dict())
    with tempfile.TemporaryDirectory() as scratch:
        images = given.images or write_tufts_like(Path(scratch), IMAGES) / "Radiographs"
        files, out = sorted(images.iterdir()), Path(scratch, "out")
        repeats = 1 if given.quick else 3
        plain = seconds(
            lambda: plain_script(network, trained.recipe.size, images, Path(scratch)), repeats
        )
        print(f"plain script: {1000 * plain / len(files):.0f} ms an image")
        for bundle in given.bundles:
            model = dentseg.load(bundle)
            for title, how in list(OUTPUTS.items())[: 1 if given.quick else None]:
                ours = seconds(
                    lambda m=model, how=how: predict_folder(m, images, out, how), repeats
                )
                each = 1000 * ours / len(files)
                print(f"{bundle.name}, {title}: {each:.0f} ms, {plain / ours:.2f}×")
            if given.quick:
                break
            command = [sys.executable, "-m", "dentseg", "predict", f"model={bundle}"]
            command += [f"input={files[0]}", f"output={out}"]
            cold = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True))
            print(f"{bundle.name}, one image in a new process: {cold:.2f} s")
            shutil.rmtree(out)
