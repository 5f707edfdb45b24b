"""The hooks of a task. Those that read its truth are in `data/truth.py`."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dentseg.data.cases import Case, Pixels
from dentseg.data.dataset import Dataset
from dentseg.data.settings import FolderSettings
from dentseg.data.targets import TEETH, LabelSet
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError
from dentseg.methods import Prediction, TrainingSet
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.predictions import Verdict
from dentseg.metrics.measures import Measure
from dentseg.writers import OutputOptions, Writer

if TYPE_CHECKING:
    from dentseg.runs.reading import Benchmark

CaseScores = dict[str, Any]  # one row of cases.csv


class Task(TruthReader):
    """One question about an image, built from its YAML file's settings.

    `target`, `measures`, `score` and `writers` must be written.
    """

    name: str  # these two are set when it is built
    settings: dict[str, Any]
    sections: ClassVar[Sequence[str]] = ()  # of `report.build.SECTIONS`, beyond every report's
    subject: ClassVar[str] = "anything to find"  # as in “the cases that have teeth”
    empty: ClassVar[str] = "empty"  # as in “toothless cases”
    numbers_teeth: ClassVar[bool] = False  # so its results have a notation, and a left and right
    needs_teeth: ClassVar[bool] = False  # so a prediction with none is doubtful

    @abstractmethod
    def measures(self, data: Dataset) -> list[Measure]:
        """The scores that can be ranked. The first is the headline."""

    @abstractmethod
    def score(self, data: Dataset, case: Case, prediction: Any, folder: Path) -> CaseScores:
        """The columns that the measures sum, and any others. Pictures may go into `folder`.

        An entry whose name starts with `_` reaches `summarise`, and is not stored.
        """

    @abstractmethod
    def writers(self, labels: LabelSet, options: OutputOptions) -> list[Writer]:
        """What `predict` writes. Raise UserError for an option that cannot be followed."""

    def phantoms(self, count: int) -> Path:
        """A data folder of drawn cases, for a run without data."""
        raise UserError(f"task={self.name} has no phantoms. Set data.root.")

    def assumed_labels(self, settings: FolderSettings) -> LabelSet:
        """The classes as far as the settings tell them, for `dentseg cost`, which reads no data."""
        return TEETH

    def training_set(self, data: Dataset, cases: Sequence[Case]) -> TrainingSet:
        """All that a method may see of these cases."""
        names = [case.name for case in cases]
        return TrainingSet(
            images=[data.image(case) for case in cases],
            groups=[data.groups[name] for name in names],
            masks=[data.mask(case) for case in cases if data.masks],
            labels=[data.labels[name] for name in names if data.labels],
            targets=[data.targets[name] for name in names if data.targets],
            label_set=data.label_set,
        )

    def true_quality(self, row: CaseScores) -> float | None:
        """The case's score from 0 to 1 that a prediction's `quality` estimates."""
        return None

    def at_chance(self, rows: Sequence[CaseScores], metrics: Mapping[str, float]) -> str | None:
        """Why a fold's scores are no better than a guess's, if they are not."""
        return None

    def verdict(self, limits: Limits, image: Pixels, prediction: Prediction) -> Verdict:
        """The image is judged in the view in which `training_set` gives it."""
        seen = image.standard() if self.numbers_teeth else image
        return limits.on_prediction(prediction, limits.on_image(seen.read()), self.needs_teeth)

    def summarise(self, data: Dataset, rows: Sequence[CaseScores]) -> dict[str, float]:
        """The fold's metrics: each measure that is defined on these cases."""
        import pandas as pd  # a host that only runs bundles lacks it

        cases = pd.DataFrame(rows)
        try:
            scores = {m.name: m.fitted_to(cases).of(cases) for m in self.measures(data)}
        except KeyError as error:
            raise UserError(
                f"task={self.name} measures a column that it does not score: {error}"
            ) from error
        return {name: score for name, score in scores.items() if not math.isnan(score)}

    def description(self, data: Dataset) -> dict[str, Any]:
        """Its part of benchmark.json, from which a report knows it."""
        return {
            "task": self.name,
            "task_settings": self.settings,
            "target": self.target_type.kind,
            "measures": [measure.as_json() for measure in self.measures(data)],
            "sections": list(self.sections),
            "subject": self.subject,
            "empty": self.empty,
        }

    def require_comparable(self, benchmark: "Benchmark", test: Dataset) -> None:
        """Raise UserError if the benchmark's models cannot be scored on this test set."""
