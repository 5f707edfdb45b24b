"""`init=MODEL`: the trained network that a job starts from."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dentseg.data.cases import match_key
from dentseg.data.targets import LabelSet
from dentseg.errors import UserError
from dentseg.files import digest, file_digest, file_state
from dentseg.inference.predictor import model_folders
from dentseg.methods.storage import ModelDescription
from dentseg.registry import Settings, readable_name

SEGMENTERS = ("unet", "numbering-unet")
CLASSIFIERS = ("cnn", "transfer", "features", "majority", "numbering-findings", "onnx-classifier")


@dataclass(frozen=True)
class Parent:
    """One fold's network, or a model's folds, of which each is the parent of its namesake."""

    folders: list[Path]
    description: ModelDescription
    id: str  # of the weights and all else that is stored, wherever that lies

    @property
    def name(self) -> str:
        return readable_name(self.description.method)

    def folder_for(self, fold: int | str) -> Path:
        """That of the same fold, which on the same split has not seen the scored cases."""
        same = (folder for folder in self.folders if folder.parent.name == f"fold-{fold}")
        return next(same, self.folders[0])

    def untouched(self, task: Settings, labels: LabelSet) -> dict[str, Any] | None:
        """The method that scores it as it is. None for another task, or for other classes."""
        own = set(map(match_key, self.description.labels.names))
        if task != self.description.task or own.isdisjoint(map(match_key, labels.names)):
            return None
        return {"kind": "parent", "name": f"parent-{self.name}", "init": self.id}


def open_parent(path: Path) -> Parent:
    """Refuses a model that cannot be fine-tuned. It imports no PyTorch."""
    folders = model_folders(path, "init")
    description = ModelDescription.read(folders[0])
    kind, name = description.method.get("kind"), readable_name(description.method)
    if kind in CLASSIFIERS:
        raise UserError(
            f"init={path} is a classifier. Fine-tuning starts from a network that was trained for "
            "task=teeth, regions or numbering."
        )
    if str(kind).startswith("onnx-"):
        raise UserError(f"init={path} is a bundle, which can only predict. Give its run's folder.")
    if kind == "parent":
        raise UserError(f"init={path} only scores a parent as it is. Give that parent's own run.")
    if kind not in SEGMENTERS:
        raise UserError(f"init={path} is {name}. Give a model of method=unet or instance-unet.")
    files = [file for folder in folders for file in sorted(folder.glob("*.*"))]
    identity = digest([_digest_of(file, file_state(file)) for file in files])
    return Parent(folders, description, identity[:12])


@cache
def _digest_of(path: Path, _state: object) -> str:
    """Each job of a sweep asks."""
    return file_digest(path)
