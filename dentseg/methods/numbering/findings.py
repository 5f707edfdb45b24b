"""A numbering model's findings, scored as task=findings scores a classifier's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dentseg.data.cases import Pixels, match_key
from dentseg.data.formats.images import read_image
from dentseg.data.formats.instance_file import instance_file, read_instances
from dentseg.data.info import PREVIEW_SIDE
from dentseg.data.resize import fit_within, resize
from dentseg.data.splits.signatures import hash_table, is_among, texture_hash
from dentseg.data.targets import Findings
from dentseg.data.teeth.mouth import Mouth
from dentseg.errors import UserError, shortlist
from dentseg.files import expand_home, file_digest
from dentseg.methods import Classification, Classifier
from dentseg.runs.reading import describe_benchmark, read_cases
from dentseg.settings import Checked, Text


@dataclass
class NumberingFindings(Classifier, Checked):
    """Reads each case's record from the fold that did not train on it.

    A finding's probability is the best score of its regions, or 0 if the model marked none.
    """

    model: Text  # its folder in a runs folder

    family = "numbering"
    target_kinds = (Findings.kind,)
    parallel = True
    reads_image = False

    def __post_init__(self) -> None:
        folder = expand_home(self.model).resolve()
        if not (seeds := sorted(folder.glob("seed-*"))):
            raise UserError(f"method.model={self.model} is not a model's folder in runs/.")
        self.benchmark = describe_benchmark(folder.parent)
        if self.benchmark.description["target"] != Mouth.kind:
            raise UserError(f"method.model={self.model} is no model of task=numbering.")
        tables = (path.with_name("cases.csv") for path in seeds[0].glob("fold-[0-9]*/result.json"))
        self.masks = {
            case: t.with_name("masks") for t in tables for case in read_cases(t, ()).index
        }

    def identity(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        files = {case: instance_file(masks, case) for case, masks in self.masks.items()}
        return {**settings, "model": {case: file_digest(path) for case, path in files.items()}}

    def check(self, images: Sequence[Pixels]) -> None:
        if missing := [image.name for image in images if image.name not in self.masks]:
            raise UserError(f"{self.model} has scored no {shortlist(missing)}. Finish its folds.")
        known = set(map(match_key, self.benchmark.labels.names))
        if unknown := [name for name in self.label_set.names if match_key(name) not in known]:
            raise UserError(f"{self.model} has no finding {shortlist(unknown)}. Name them alike.")
        for image in images:
            preview = read_image(self.benchmark.previews / f"{image.name}.jpg")
            small = resize(image.read(), fit_within(image.size, PREVIEW_SIDE))
            if not is_among(small, hash_table([texture_hash(preview)])):
                raise UserError(f"{self.model} was scored on another image named {image.name}.")

    def predict(self, image: Pixels) -> Classification:
        found = read_instances(self.masks[image.name], image.name, Mouth).findings
        best = [
            max((one.score for one in found if match_key(one.label) == match_key(name)), default=0)
            for name in self.label_set.names
        ]
        return self.answer(self.label_set.names, np.array(best, float))
