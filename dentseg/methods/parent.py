"""A fine-tuned model's parent as it is, to show what fine-tuning gained."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dentseg.data.cases import Pixels, match_key
from dentseg.data.targets import Mask, RegionMasks
from dentseg.data.teeth.mouth import Mouth
from dentseg.errors import UserError
from dentseg.methods import Method, Prediction, Run, Segmentation, TrainingSet
from dentseg.methods.storage import load_method
from dentseg.settings import Checked, Text

PARENT_FOLDER = "parent"


@dataclass
class UntouchedParent(Method, Checked):
    """Learns nothing. It never finds a class that the parent lacks."""

    init: Text  # the parent's id; `Run.parent` is where it lies

    target_kinds = (Mask.kind, RegionMasks.kind, Mouth.kind)

    def fit(self, training: TrainingSet, run: Run) -> None:
        assert run.parent, "only a job with `init` has this method"
        self._open(run.parent, run.device)
        self.set_cuda_graphs(run.cuda_graphs)

    def set_cuda_graphs(self, setting: bool | str) -> None:
        self.model.set_cuda_graphs(setting)

    def predict(self, image: Pixels) -> Prediction:
        return self._rename_classes(self.model.predict(image))

    def predict_batch(self, images: Sequence[Pixels]) -> list[Prediction]:
        return [self._rename_classes(prediction) for prediction in self.model.predict_batch(images)]

    def _rename_classes(self, prediction: Any) -> Prediction:
        """Convert a prediction from the parent's classes to this task's."""
        names = {match_key(name): name for name in self.label_set.names}
        if not isinstance(prediction, Segmentation):
            items = [
                replace(item, label=names[key])
                for item in prediction.mouth.items
                if (key := match_key(item.label)) in names
            ]
            return replace(prediction, mouth=replace(prediction.mouth, items=items))
        if self.label_set.is_binary:
            return prediction
        masks = dict(zip(map(match_key, self.model.label_set.names), prediction.mask, strict=True))
        mask = np.stack([masks.get(key, np.zeros_like(prediction.mask[0])) for key in names])
        return Segmentation(mask, window=prediction.window)

    def save(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder / PARENT_FOLDER, dirs_exist_ok=True)

    def load(self, folder: Path, device: str = "auto") -> None:
        self._open(folder / PARENT_FOLDER, device)

    def export(self, folder: Path) -> None:
        raise UserError("This record only scores a parent as it is. Export the parent's own run.")

    def cost(self) -> dict[str, Any]:
        return self.model.cost()

    def _open(self, folder: Path, device: str) -> None:
        self.folder, self.model = folder, load_method(folder, device)
        self.family = self.model.family
        self.inference_batch_size = self.model.get_batch_size()
