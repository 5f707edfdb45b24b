"""Build a method from its settings, save it, and load it without running a stranger's code."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dentseg.data.formats.depth import SENSOR_DEPTHS, Depths
from dentseg.data.targets import TEETH, LabelSet
from dentseg.errors import UserError
from dentseg.files import write_json
from dentseg.methods.base import Method
from dentseg.registry import Registry, Settings, readable_name
from dentseg.runs.identity import folder_name, model_identity
from dentseg.runs.migrations import FORMAT, read_versioned

MODEL_FILE = "model.json"
MAX_JSON_BYTES, MAX_FILE_BYTES = 10_000_000, 2_000_000_000
METHODS = Registry[Method](
    "method",
    Method,
    {
        "atlas": "dentseg.methods.atlas.Atlas",
        "majority": "dentseg.methods.majority.Majority",
        "external": "dentseg.methods.external.External",
        "parent": "dentseg.methods.parent.UntouchedParent",
        "tiles": "dentseg.methods.tiles.Tiles",
        "numbering-findings": "dentseg.methods.numbering.findings.NumberingFindings",
        "otsu": "dentseg.methods.clustering.grey.Otsu",
        "kmeans": "dentseg.methods.clustering.grey.KMeans",
        "gmm": "dentseg.methods.clustering.grey.GaussianMixture",
        "dbscan": "dentseg.methods.clustering.spatial.Dbscan",
        "ward": "dentseg.methods.clustering.spatial.Ward",
        "fcm": "dentseg.methods.clustering.fuzzy.FuzzyCMeans",
        "esfcm-otsu": "dentseg.methods.clustering.fuzzy.EsfcmOtsu",
        "sssfc-otsu": "dentseg.methods.clustering.fuzzy.SssfcOtsu",
        "ssfcmbp-otsu": "dentseg.methods.clustering.fuzzy.SsfcmbpOtsu",
        "features": "dentseg.methods.features.classifier.FeatureClassifier",
        "unet": "dentseg.methods.networks.unet.UNet",
        "numbering-unet": "dentseg.methods.networks.numbering.unet.NumberingUNet",
        "numbering-atlas": "dentseg.methods.numbering.atlas.NumberingAtlas",
        "numbering-external": "dentseg.methods.numbering.external.ExternalNumbering",
        "cnn": "dentseg.methods.networks.classifiers.PaperCnn",
        "transfer": "dentseg.methods.networks.classifiers.Transfer",
        "onnx-segmenter": "dentseg.methods.bundled.BundledSegmenter",
        "onnx-numberer": "dentseg.methods.bundled.BundledNumberer",
        "onnx-classifier": "dentseg.methods.bundled.BundledClassifier",
    },
)


@dataclass(frozen=True)
class ModelDescription:
    """model.json: which method a folder's files belong to, and what it predicts."""

    method: Settings
    task: Settings
    labels: LabelSet
    depths: Depths = ()  # how the training set's deep images were scaled
    members: int = 1  # of the bundle that it belongs to; 0 in format 1, which did not say

    @classmethod
    def read(cls, folder: Path) -> Self:
        _require_within_limits(folder)
        stored = read_versioned(folder / MODEL_FILE)
        try:
            labels = LabelSet.from_json(stored["labels"])
            method, task = dict(stored["settings"]), dict(stored["task_settings"])
            depths = [(int(filled), int(scale)) for filled, scale in stored.get("depths", ())]
            if any(scale not in (*SENSOR_DEPTHS, 32) for _, scale in depths):
                raise ValueError("its depths are no sensor's")
            return cls(method, task, labels, depths, int(stored.get("members", 0)))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{folder / MODEL_FILE} is damaged ({error}). Copy it again."
            ) from error

    def write(self, folder: Path) -> None:
        content = {
            "format": FORMAT,
            "task": readable_name(self.task),
            "task_settings": self.task,
            "labels": self.labels.as_json(),
            "depths": self.depths,
            "members": self.members,
            "settings": METHODS.stable(self.method),
        }
        write_json(folder / MODEL_FILE, content)


def build_method(
    settings: Settings,
    labels: LabelSet = TEETH,
    cases: Sequence[str] = (),
    trust: Collection[str] | None = None,
) -> Method:
    """Not yet fitted. Settings from a stored file come with the packages that the user trusts."""
    method = METHODS.build(settings, trust)
    method.label_set = labels
    method.expect(cases)
    return method


def model_name(
    settings: Settings, method: Method, code: str | None = None, fraction: float = 1
) -> str:
    """The name of the model's folder. `code` parts it from one that other code has trained."""
    identity = model_identity(method.identity(METHODS.stable(settings)), method.added_settings)
    name, identity = readable_name(settings), [identity, code] if code else identity
    if fraction < 1:
        name, identity = f"{name}-{fraction:g}", [identity, {"fraction": fraction}]
    return folder_name(name, identity)


def save_method(folder: Path, method: Method, description: ModelDescription) -> None:
    """Its own files, and model.json."""
    folder.mkdir(parents=True, exist_ok=True)
    method.save(folder)
    description.write(folder)


def load_method(
    folder: Path,
    device: str = "auto",
    trust: Collection[str] = (),
    cuda_graphs: bool | str = "auto",
) -> Method:
    """The reverse of `save_method`."""
    description = ModelDescription.read(folder)
    method = build_method(description.method, description.labels, trust=trust)
    try:
        method.load(folder, device)
    except UserError:
        raise
    except Exception as error:  # each format's library has its own
        raise UserError(f"The model in {folder} is damaged ({error}). Copy it again.") from error
    method.set_cuda_graphs(cuda_graphs)
    return method


def _require_within_limits(folder: Path) -> None:
    for path in folder.glob("*.*"):
        limit = MAX_JSON_BYTES if path.suffix == ".json" else MAX_FILE_BYTES
        if path.is_file() and path.stat().st_size > limit:
            raise UserError(
                f"{path} is over the limit of {limit // 10**6:,} MB for a model's file."
            )
