"""What the tasks share that classify a whole image."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.labels import attach_class_folders
from dentseg.data.formats.picture_masks import write_predicted_values
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import ClassLabel, LabelSet
from dentseg.errors import UserError, shortlist
from dentseg.methods import Classification, TrainingSet
from dentseg.metrics.measures import Measure, class_measures
from dentseg.tasks.base import CaseScores, Task
from dentseg.writers import OutputOptions, TableWriter, Writer

if TYPE_CHECKING:
    from dentseg.runs.reading import Benchmark


LEAST_KAPPA = 0.05


class ImageLevelTask(Task):
    """Its answers are classes' probabilities, for the whole image."""

    def writers(self, labels: LabelSet, options: OutputOptions) -> list[Writer]:
        for name in ("polygons", "dicom_seg", "probabilities"):
            if getattr(options, name) != getattr(OutputOptions, name):
                raise UserError(f"This model gives classes, not masks. Leave out {name}.")
        return [TableWriter(Classification.as_row)]

    def record_activation(self, case: Case, prediction: Classification, folder: Path) -> None:
        """Keep a network's class-activation map for the report."""
        if (seen := prediction.activation_map) is not None:
            picture = np.rint(255 * seen).astype(np.uint8)
            write_predicted_values(folder / "activations" / f"{case.name}.png", picture)


class ClassificationTask(ImageLevelTask):
    """The class comes from labels.csv, or else from the folder that holds the image."""

    target_type = ClassLabel
    sections: ClassVar[Sequence[str]] = ("classes", "class-curves", "mistakes", "features")

    def label_set(self, listing: Listing, settings: FolderSettings) -> LabelSet:
        if not any(case.label for case in listing.cases):
            attach_class_folders(listing)
        names = sorted({case.label for case in listing.cases if case.label})
        if unlabelled := shortlist((case.name for case in listing.cases if not case.label), 50):
            listing.errors.append(
                f"These images have no label: {unlabelled}. Label or exclude them."
            )
        keys = set(map(match_key, names))
        parts = {name: {match_key(p.strip()) for p in re.split("[+,]", name)} for name in names}
        joined = {name for name, own in parts.items() if len(own) > 1 and own <= keys}
        if several := [name for name in names if name in joined or re.search("[|;]", name)]:
            raise UserError(
                f"These labels list several classes: {shortlist(several)}. This task takes one an "
                "image. For several, use task=findings."
            )
        return LabelSet(tuple(names))

    def target(self, case: Case, labels: LabelSet) -> ClassLabel:
        return ClassLabel(case.label or "")

    def training_set(self, data: Dataset, cases: Sequence[Case]) -> TrainingSet:
        """A class that only the scored fold has stays unknown to the method."""
        training, labels = super().training_set(data, cases), data.label_set
        if len(seen := set(training.labels)) < 2:
            raise UserError(
                f"This fold's training cases all have the class “{training.labels[0]}”. "
                "Two classes at least need cases of two or more patients each."
            )
        seen |= {labels.mirrors.get(name) or name for name in seen}
        return replace(training, label_set=replace(labels, names=tuple(sorted(seen))))

    def measures(self, data: Dataset) -> list[Measure]:
        return class_measures(data.label_set.names)

    def score(
        self, data: Dataset, case: Case, prediction: Classification, folder: Path
    ) -> CaseScores:
        self.record_activation(case, prediction, folder)
        return {"label": data.labels[case.name], **prediction.as_row()}

    def true_quality(self, row: CaseScores) -> float | None:
        return float(row["label"] == row["predicted"])

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        counts = Counter(row["label"] for row in rows)
        if len(counts) > 1 and metrics.get("kappa", 1) < LEAST_KAPPA:
            return f"its kappa of {metrics['kappa']:.2f} is about that of a guess"
        (label, count), *_ = counts.most_common()
        if len(counts) > 1 and metrics.get("accuracy", 1) < count / len(rows):
            return f"it is right less often than always answering “{label}”"
        return None

    def require_comparable(self, benchmark: "Benchmark", test: Dataset) -> None:
        # A benchmark of format 1 does not list its classes, so only its scored folds show them.
        scored = {label for record in benchmark.records for label in record.cases["label"]}
        known, given = scored | set(benchmark.labels.names), set(test.labels.values())
        all_scored = len({r.fold for r in benchmark.records}) == benchmark.description["folds"]
        new = sorted(given - known)
        if new and (benchmark.labels.names or all_scored or not known & given):
            raise UserError(
                f"test.root has classes that the models never saw ({shortlist(new)}). "
                f"Name its classes as in training: {shortlist(sorted(known))}."
            )
