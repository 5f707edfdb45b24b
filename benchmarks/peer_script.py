"""A fold of the paper's recipe as a researcher would write it, without dentseg.

The plain script is float32 in the default layout, and decodes its JPEGs at each step. The tuned one
keeps resized arrays on the device, and uses channels-last, mixed precision and a fused optimiser.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

SIZE, BATCH, VIEWS = (512, 256), 16, 3


def read_mask(path):
    return Image.open(path.parents[1] / "Segmentation/teeth_mask" / f"{path.stem}.jpg").convert("L")


def read_image(path):
    image = Image.open(path).convert("RGB").resize(SIZE, Image.BILINEAR)
    return torch.tensor(np.array(image)).permute(2, 0, 1)


def read_pair(path):
    mask = np.array(read_mask(path).resize(SIZE, Image.NEAREST)) > 127
    return read_image(path), torch.tensor(mask)[None]


class Flips(torch.utils.data.Dataset):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return VIEWS * len(self.files)

    def __getitem__(self, index):
        case, view = divmod(index, VIEWS)
        return [part.flip(-view) if view else part for part in read_pair(self.files[case])]


def cached_batches(files, device):
    with ThreadPoolExecutor() as pool:
        parts = [
            torch.stack(part).to(device) for part in zip(*pool.map(read_pair, files), strict=True)
        ]
    images, masks = (torch.cat([part, part.flip(-1), part.flip(-2)]) for part in parts)
    return lambda: (
        (images[chosen].contiguous(memory_format=torch.channels_last), masks[chosen])
        for chosen in torch.randperm(len(images), device=device).split(BATCH)
    )


def decoded_batches(files, device):
    workers = 4 if device.type == "cuda" else 0
    return lambda: torch.utils.data.DataLoader(Flips(files), BATCH, True, num_workers=workers)


def train(network, batches, epochs, tuned, device):
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, fused=tuned or None)
    dice, bce = smp.losses.DiceLoss("binary"), torch.nn.BCEWithLogitsLoss()
    if device.type == "cuda":
        dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        dtype = torch.bfloat16 if native else None
    scaler = torch.amp.GradScaler(enabled=tuned and dtype == torch.float16)
    for epoch in range(epochs):
        for images, masks in batches():
            with torch.autocast(device.type, dtype, enabled=tuned and dtype is not None):
                logits = network(images.to(device) / 255).float()
            masks = masks.to(device).float()
            loss = bce(logits, masks) + dice(logits, masks)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            if not tuned:
                loss.item()
        print(f"Epoch {epoch + 1}/{epochs} loss {loss.item():.4f}", flush=True)


@torch.no_grad()
def score(network, files, device):
    both = either = 0
    with ThreadPoolExecutor() as pool:
        for image, mask in pool.map(lambda path: (read_image(path), read_mask(path)), files):
            logits = network(image[None].to(device) / 255)
            logits = torch.nn.functional.interpolate(logits, mask.size[::-1], mode="bilinear")
            found, truth = logits[0, 0] > 0, torch.tensor(np.array(mask), device=device) > 127
            both, either = both + (found & truth).sum(), either + found.sum() + truth.sum()
    return float(2 * both / either)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("kind", choices=("plain", "tuned"))
    options.add_argument("root", type=Path, help="in Tufts' layout")
    options.add_argument("epochs", type=int)
    options.add_argument("device", type=torch.device)
    given = options.parse_args()
    files, tuned = sorted((given.root / "Radiographs").iterdir()), given.kind == "tuned"
    scored = files[2::5]
    training = [path for path in files if path not in scored]
    network = smp.Unet("tu-efficientnet_b0", encoder_weights=None).to(given.device)
    if tuned:
        torch.backends.cudnn.benchmark = True
        network.to(memory_format=torch.channels_last)
    batches = (cached_batches if tuned else decoded_batches)(training, given.device)
    train(network, batches, given.epochs, tuned, given.device)
    print(f"Dice {score(network.eval(), scored, given.device):.4f}")


if __name__ == "__main__":
    sys.exit(main())
