"""A fold, a model's folds, a bundle or a label-free clustering, behind one `predict`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from dentseg.data.cases import Pixels
from dentseg.data.formats.depth import Depths, Picture
from dentseg.data.formats.images import grey_array, picture_of, read_picture
from dentseg.data.targets import LabelSet
from dentseg.errors import UserError, shortlist
from dentseg.files import expand_home
from dentseg.methods import Method, Prediction
from dentseg.methods.base import predict_images, require_known_device
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.storage import ModelDescription, build_method, load_method
from dentseg.parallel import map_batch
from dentseg.runs.migrations import members_on_card
from dentseg.tasks import Task
from dentseg.tasks.registry import build_task

type ImageLike = np.ndarray | Image.Image | str | os.PathLike[str]
MOST_MEMBERS = 100
METHOD_FILES = Path(__file__).parents[1] / "conf" / "method"


@dataclass(frozen=True)
class Predictor:
    """Several members are an ensemble: their probabilities are averaged, or their masks vote."""

    members: Sequence[Method]
    task: Task
    depths: Depths = ()  # by which deep images are scaled, as in training
    limits: Limits = field(default_factory=Limits)

    @property
    def labels(self) -> LabelSet:
        """The classes; `labels.names` is the order of a result's masks."""
        return self.members[0].label_set

    def predict(self, image: ImageLike, mirror: bool = False, check: bool = True) -> Prediction:
        """`image` is a file, an array or a PIL image. `mirror` also averages over its mirror image.

        The result has a `status`. A rejected one is empty, unless `check` is off.
        """
        if isinstance(image, np.ndarray):
            picture = Picture(grey_array(image, self.depths))
        elif isinstance(image, Image.Image):
            picture = picture_of(image, self.depths)
        elif isinstance(image, str | os.PathLike):
            picture = read_picture(expand_home(image), depths=self.depths)
        else:
            kind = type(image).__name__
            raise UserError(f"predict takes one path, NumPy array or PIL image, and no {kind}.")
        return self.predict_pixels(convert_to_pixels(picture), mirror, check)

    def predict_pixels(
        self, pixels: Pixels, mirror: bool = False, check: bool = True
    ) -> Prediction:
        """`predict`, for an image that is decoded already or a case of a data set."""
        return self.predict_batch([pixels], mirror, check)[0]

    def predict_batch(
        self, images: Sequence[Pixels], mirror: bool = False, check: bool = True
    ) -> list[Prediction]:
        """Return what `predict_pixels` returns for each of `images`, with batched networks."""
        outputs = [predict_images(member, images) for member in self.members]
        if mirror:
            flipped = list(map_batch(_flip_horizontally, images, len(images)))
            outputs += [predict_images(member, flipped) for member in self.members]

        def combine_outputs(index: int) -> Prediction:
            predictions = [output[index] for output in outputs]
            member_count = len(self.members)
            predictions[member_count:] = [
                prediction.mirrored(member.label_set)
                for prediction, member in zip(
                    predictions[member_count:], self.members, strict=mirror
                )
            ]
            result = predictions[0]
            if len(predictions) > 1:
                result = result.average(predictions, images[index].size, self.labels)
            return self.add_verdict(images[index], result) if check else result

        if len(outputs) == 1 and not check:
            return list(outputs[0])
        return list(map_batch(combine_outputs, range(len(images)), len(images)))

    def add_verdict(self, image: Pixels, prediction: Prediction) -> Prediction:
        """Run the quality checks. A rejected prediction comes back empty."""
        return prediction.with_verdict(self.task.verdict(self.limits, image, prediction))

    def get_batch_size(self) -> int:
        """Return the number of images to pass to `predict_batch`."""
        return min(member.get_batch_size() for member in self.members)


def convert_to_pixels(picture: Picture) -> Pixels:
    """Wrap a decoded file as a method's input."""
    return replace(Pixels.of(picture.pixels), spacing=picture.spacing, flipped=picture.flipped)


def _flip_horizontally(image: Pixels) -> Pixels:
    return image.holding(np.ascontiguousarray(image.read()[:, ::-1]))


def load_predictor(
    path: Path, device: str = "auto", trust: Collection[str] = (), cuda_graphs: bool | str = "auto"
) -> Predictor:
    """`trust` lists the user's packages whose methods and tasks the model may name."""
    require_known_device(device)
    if not (isinstance(cuda_graphs, bool) or cuda_graphs == "auto"):
        raise UserError(f'cuda_graphs must be "auto", True or False, got {cuda_graphs!r}.')
    if not path.exists() and (clustering := _label_free(str(path))):
        clustering.set_cuda_graphs(cuda_graphs)
        return Predictor([clustering], build_task({"kind": "teeth"}))
    folders = model_folders(path)
    members = [load_method(folder, device, trust, cuda_graphs) for folder in folders]
    if not members[0].reads_image:
        raise UserError(f"{path} only scored another tool's masks. Predict with that tool.")
    description = ModelDescription.read(folders[0])
    limits = Limits.average([Limits.read(folder) for folder in folders])
    return Predictor(members, build_task(description.task, trust), description.depths, limits)


def model_folders(path: Path, setting: str = "model") -> list[Path]:
    """Each holds a model.json. Of a run, only finished folds count, and fold-all only by itself."""
    if (path / "model.json").exists():
        return [path]
    if members := sorted(file.parent for file in path.glob("member-*/model.json")):
        return _whole_bundle(path, members)
    patterns = ("result.json", "fold-*/result.json", "seed-*/fold-*/result.json")
    folds = sorted(result.parent for pattern in patterns for result in path.glob(pattern))
    if folds := [fold for fold in folds if fold.name != "fold-all"] or folds:
        for fold in folds:
            if not (fold / "model" / "model.json").exists():
                raise UserError(f"{fold} lacks its model. Delete that folder, and train it again.")
        return [fold / "model" for fold in folds]
    below = sorted(seed.parent for up in ("*", "*/*") for seed in path.glob(f"{up}/seed-*"))
    hint = f" Choose one of: {shortlist(dict.fromkeys(below))}." if below else ""
    raise UserError(f"{setting}={path} is not a finished fold, a model's folder or a bundle.{hint}")


def _whole_bundle(bundle: Path, members: list[Path]) -> list[Path]:
    expected = ModelDescription.read(members[0]).members or members_on_card(bundle)
    if len(members) != expected:
        raise UserError(
            f"The bundle {bundle} is not whole: it has {len(members)} of its "
            f"{expected or 'unknown number of'} members. Copy or export it again."
        )
    if expected > MOST_MEMBERS:
        raise UserError(f"{bundle} is over the limit of {MOST_MEMBERS} members.")
    return members


def _label_free(name: str) -> Method | None:
    if not (file := {path.stem: path for path in METHOD_FILES.glob("*.yaml")}.get(name)):
        return None
    import yaml  # a host that only runs bundles may lack it

    settings = yaml.safe_load(file.read_bytes())
    if "defaults" in settings:  # a variant of another method
        return _label_free(settings["defaults"][0])
    return build_method(settings | {"rule": "brightest"}) if "rule" in settings else None
