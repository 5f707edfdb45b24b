"""What a model and its ancestors were trained on. It names no case, and holds no image."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from dentseg.data.dataset import Dataset
from dentseg.data.formats.images import read_image
from dentseg.data.splits.signatures import hash_table, texture_hash
from dentseg.errors import UserError
from dentseg.files import replacing
from dentseg.parallel import thread_map
from dentseg.runs.migrations import read_versioned

LINEAGE_FILE = "lineage.jsonl"


@dataclass(frozen=True)
class Training:
    """One model's training cases, in a form by which they are known again."""

    model: str
    fold: int | str
    data: str
    data_fingerprint: str
    synthetic: bool
    cases: int
    images: list[str]  # their `texture_hash`es
    patients: list[str] | None  # digests, salted with the fingerprint; None if they are not known

    @classmethod
    def on(cls, data: Dataset, names: Collection[str], model: str, fold: int | str) -> Self:
        fingerprint = data.fingerprints["data_fingerprint"]
        digests = data.patient_digests(fingerprint)
        images = sorted(data.texture_hashes[n] for n in names if n in data.texture_hashes)
        patients = sorted({key for name in names for key in digests[name]})
        return cls(
            model, fold, data.name, fingerprint, data.synthetic, len(names), images, patients
        )

    @classmethod
    def within(cls, benchmark: Path, model: str = "", fold: int | str = "all") -> Self:
        """On all of a stored benchmark's cases but that fold's."""
        stored = read_versioned(benchmark / "benchmark.json")
        cases = {name: case for name, case in stored["cases"].items() if case["fold"] != fold}
        previews = thread_map(lambda name: read_image(benchmark / f"previews/{name}.jpg"), cases)
        images = [texture_hash(image) for image in previews if image.min() < image.max()]
        patients = None  # format 1 did not store them
        if all("patient_digests" in case for case in cases.values()):
            patients = [key for case in cases.values() for key in case["patient_digests"]]
        data = stored["name"], stored["data_fingerprint"], stored["synthetic"]
        return cls(model, fold, *data, len(cases), images, patients)

    @classmethod
    def joined(cls, trainings: Sequence[Self]) -> list[Self]:
        """One for each data set, with the cases of all that were on it."""
        found: dict[str, Self] = {}
        for one in trainings:
            other = found.get(one.data_fingerprint, one)
            known = one.patients is not None and other.patients is not None
            patients = sorted({*(one.patients or ()), *(other.patients or ())}) if known else None
            images = sorted({*one.images, *other.images})
            found[one.data_fingerprint] = replace(other, images=images, patients=patients)
        return list(found.values())

    def summary(self) -> dict[str, Any]:
        """As result.json lists it."""
        return {k: v for k, v in asdict(self).items() if k not in ("images", "patients")}

    def for_passing_on(self) -> Self:
        """A short patient id can be guessed from its digest."""
        return replace(self, patients=None) if self.patients else self


def write_lineage(model_folder: Path, lineage: Sequence[Training]) -> None:
    """A line for the model's own training, and then one for each ancestor's."""
    with replacing(model_folder / LINEAGE_FILE) as scratch:
        scratch.write_text("".join(f"{json.dumps(asdict(one))}\n" for one in lineage), "utf-8")


def read_lineage(model_folder: Path) -> list[Training]:
    """A model that was stored without one has it from its benchmark, or else has none."""
    if not (path := model_folder / LINEAGE_FILE).exists():
        if not (benchmark := benchmark_of(model_folder)):
            return []
        result = read_versioned(model_folder.resolve().parent / "result.json")
        if result.get("ancestors"):
            raise UserError(f"{path} is missing. Delete that fold's folder, and train it again.")
        return [Training.within(benchmark, result["name"], result["fold"])]
    try:
        lineage = [Training(**json.loads(line)) for line in path.read_bytes().splitlines()]
        for training in lineage:
            hash_table(training.images)
            "".join([training.model, training.data_fingerprint, *(training.patients or ())])
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again.") from error
    return lineage


def benchmark_of(model_folder: Path) -> Path | None:
    """The one that holds this `fold-N/model`, unless the fold has been moved out of it."""
    above = model_folder.resolve().parents
    return above[3] if len(above) > 3 and (above[3] / "benchmark.json").exists() else None


def in_words(training: dict[str, Any]) -> str:
    """A `Training.summary`."""
    kind = "synthetic cases" if training["synthetic"] else "cases"
    cases = f"{training['cases']} {kind} of {training['data']}"
    return f"{training['model']}, trained on {cases}"
