"""The floor for numbering: each tooth where it usually stands, whatever the image shows."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from dentseg.data.cases import Pixels
from dentseg.data.resize import coverage, resize
from dentseg.data.teeth.notation import NUMBERS
from dentseg.methods import Run, TrainingSet
from dentseg.methods.numbering.maps import ABSENT, ToothMaps, map_channels
from dentseg.methods.numbering.prediction import Numberer, Numbering

SIZE, SHAPE = (256, 128), (32, 64)  # of the atlas, and of one tooth while it is averaged
FILE = "atlas.safetensors"


class NumberingAtlas(Numberer):
    """Each number that half of the training mouths have: its mean shape, in its median box."""

    family = "floor"
    calibrated = True
    parallel = True

    def fit(self, training: TrainingSet, run: Run) -> None:
        mouths: Any = training.targets
        boxes, shapes = defaultdict(list), defaultdict(list)
        for mouth in mouths:
            for tooth in {tooth.label: tooth for tooth in mouth.teeth}.values():
                boxes[tooth.label].append(np.reshape(tooth.box, (2, 2)) / mouth.size * SIZE)
                shapes[tooth.label].append(coverage(np.ascontiguousarray(tooth.mask), SHAPE))
        self.maps = np.zeros((len(NUMBERS), *SIZE[::-1]), np.uint8)
        for number in (number for number in boxes if 2 * len(boxes[number]) >= len(mouths)):
            (left, top), (width, height) = np.rint(np.median(boxes[number], 0)).astype(int).tolist()
            box = self.maps[NUMBERS.index(number), top : top + height, left : left + width]
            if box.size:
                box[:] = resize(np.mean(shapes[number], 0), box.shape[::-1])

    def number(self, image: Pixels) -> Numbering:
        values = np.full((map_channels(self.label_set, False), *SIZE[::-1]), ABSENT, np.float32)
        values[: len(NUMBERS)] = shares = self.maps / np.float32(255)
        values[-1] = ABSENT * (1 - 2 * shares.max(0))
        whole = slice(0, image.size[1]), slice(0, image.size[0])
        maps = ToothMaps(values, whole, image.size, self.label_set, frozenset(NUMBERS))
        return Numbering.from_maps(maps)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_bytes(save({"maps": self.maps}))

    def load(self, folder: Path, device: str = "auto") -> None:
        self.maps = load_file(folder / FILE)["maps"].reshape(len(NUMBERS), *SIZE[::-1])
