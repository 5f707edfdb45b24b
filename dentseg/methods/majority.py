"""The floor for classifiers: always the training folds' commonest class."""

from collections import Counter
from pathlib import Path

import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.targets import ClassLabel, Findings
from dentseg.files import read_json, write_json
from dentseg.methods import Classification, Classifier, Run, TrainingSet


class Majority(Classifier):
    """Gives every image the classes' shares of the training folds."""

    family = "floor"
    target_kinds = (ClassLabel.kind, Findings.kind)

    def fit(self, training: TrainingSet, run: Run) -> None:
        if self.label_set.overlapping:
            flags = np.mean(training.flags, axis=0, dtype=float)
            self.shares = dict(zip(self.label_set.names, flags.tolist(), strict=True))
            return
        counts = sorted(Counter(training.labels).items())
        self.shares = {label: count / len(training.labels) for label, count in counts}

    def predict(self, image: Pixels) -> Classification:
        return self.answer(list(self.shares), np.array(list(self.shares.values())))

    def save(self, folder: Path) -> None:
        write_json(folder / "shares.json", self.shares)

    def load(self, folder: Path, device: str = "auto") -> None:
        self.shares = read_json(folder / "shares.json")
