"""The control for clusterings with position: fixed tiles, which never look at the image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.resize import coverage, resize_labels
from dentseg.files import read_json, write_json
from dentseg.methods import Run, Segmentation, Segmenter, TrainingSet
from dentseg.methods.selecting import best_bins
from dentseg.parallel import thread_map
from dentseg.settings import Checked, Constraint


@dataclass
class Tiles(Segmenter, Checked):
    """Takes the tiles for clusters, and keeps those with the best Dice on the training folds."""

    side: Annotated[int, Constraint("a whole number from 2 to 64", ge=2, le=64)] = 8

    family = "floor"
    parallel = True

    def fit(self, training: TrainingSet, run: Run) -> None:
        size = self.side, self.side
        shares = thread_map(lambda mask: mask.derive("coverage", coverage, size), training.masks)
        tooth = np.sum(list(shares), axis=0).ravel() / 255
        self.kept, _ = best_bins(tooth, np.full(tooth.size, len(training.masks)))

    def predict(self, image: Pixels) -> Segmentation:
        numbers = np.arange(self.side**2, dtype=np.int32).reshape(self.side, self.side)
        clusters = resize_labels(numbers, image.size)
        return Segmentation(np.isin(numbers, self.kept).ravel()[clusters], clusters=clusters)

    def save(self, folder: Path) -> None:
        write_json(folder / "tiles.json", self.kept)

    def load(self, folder: Path, device: str = "auto") -> None:
        self.kept = [int(tile) for tile in read_json(folder / "tiles.json")]
