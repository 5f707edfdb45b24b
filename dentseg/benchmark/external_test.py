"""`evaluate test.root=DIR`: score finished models on all of an external test set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from dentseg.benchmark.fold import headline
from dentseg.benchmark.scoring import score_cases
from dentseg.benchmark.unseen import require_unseen
from dentseg.data.cases import Pixels
from dentseg.data.dataset import Dataset
from dentseg.data.loading import load_unsplit
from dentseg.data.settings import LABEL_RULES, FolderSettings
from dentseg.data.sources import with_settings_of
from dentseg.data.targets import LabelSet
from dentseg.errors import UserError
from dentseg.files import file_digest
from dentseg.inference.predictor import Predictor, model_folders
from dentseg.methods import Method, Prediction
from dentseg.methods.doubt.limits import Limits
from dentseg.methods.storage import METHODS, ModelDescription, load_method
from dentseg.runs.benchmark_file import write_benchmark
from dentseg.runs.external_tests import MODEL_KEYS, TESTS, read_test
from dentseg.runs.identity import folder_name
from dentseg.runs.lineage import LINEAGE_FILE, Training, benchmark_of, read_lineage
from dentseg.runs.migrations import read_versioned
from dentseg.runs.reading import Benchmark, read_benchmark
from dentseg.runs.writing import FoldFolder, write_result
from dentseg.tasks import Task
from dentseg.tasks.registry import build_task
from dentseg.terminal import say

COUNTED = ("gmacs", "parameters")
OTHER_MODELS = "other-models"  # in `runs`, for the scores of models that lie in no benchmark


@dataclass(frozen=True)
class Candidate:
    """What is scored as one: a fold's model, an ensemble or a bundle."""

    title: str
    members: Sequence[Path]  # each holds a model.json
    holder: Path  # of its scores
    facts: dict[str, Any] | None = None  # for a report; a fold's own record has them


@dataclass(frozen=True)
class Group:
    """Models of one task and one set of classes, for which a test set is read once."""

    home: Path  # where the set is described
    task: Task
    labels: LabelSet
    candidates: Sequence[Candidate]
    benchmark: Benchmark | None


@dataclass(frozen=True)
class Tester:
    """Checks all models against the test set, and only then scores the first."""

    root: Path
    settings: FolderSettings
    runs: Path
    device: str
    trust: Collection[str]
    cuda_graphs: bool | str = "auto"

    def score_benchmarks(self, benchmarks: Sequence[Benchmark]) -> None:
        """Each finished fold, `fold=all` too."""
        groups = []
        for benchmark in benchmarks:
            folds = [record.folder for record in benchmark.records] + benchmark.fitted_on_all
            candidates = [_of_fold(fold) for fold in folds]
            groups.append(self._of_benchmark(benchmark, candidates))
        self._score_all(groups, skips_own_data=True)

    def score_models(self, paths: Sequence[Path]) -> Benchmark:
        """Each path as `predict` would use it. Returns the test of just these."""
        groups = [self._of_model(path) for path in paths]
        if len({(one.task.name, one.labels.names) for one in groups}) > 1:
            raise UserError("These models differ in their task or classes. Score each by itself.")
        names = self._score_all(groups, skips_own_data=False)
        if len(set(names)) > 1:
            raise UserError("These models read other labels of test.root. Set test.regions.")
        scores = dict.fromkeys(one.candidates[0].holder / TESTS / names[0] for one in groups)
        return read_test(groups[0].home / TESTS / names[0], scores)

    def _of_benchmark(self, benchmark: Benchmark, candidates: Sequence[Candidate]) -> Group:
        task = build_task(benchmark.description["task_settings"], self.trust)
        return Group(benchmark.folder, task, benchmark.labels, candidates, benchmark)

    def _of_model(self, path: Path) -> Group:
        members = [folder.resolve() for folder in model_folders(path)]
        description = ModelDescription.read(members[0])
        if not METHODS.resolve(description.method, self.trust).reads_image:
            raise UserError(f"{path} only scored another tool's masks, and cannot be run.")
        if home := benchmark_of(members[0]):
            candidate = _of_fold(members[0].parent) if len(members) == 1 else _of_folds(members)
            return self._of_benchmark(read_benchmark(home), [candidate])
        contents = [file_digest(file) for folder in members for file in sorted(folder.glob("*.*"))]
        name, home = path.resolve().name, self.runs / OTHER_MODELS
        model = folder_name(name, contents)
        facts = {"model": model, "name": name, "settings": description.method, "cost": {}}
        candidate, task = Candidate(name, members, home / model, facts), description.task
        return Group(home, build_task(task, self.trust), description.labels, [candidate], None)

    def _score_all(self, groups: Sequence[Group], skips_own_data: bool) -> list[str]:
        """Returns the name of the set's folder for each group that was scored."""
        followed = {rule for one in groups for rule in one.task.label_rules} - {"mirror_pairs"}
        if idle := [r for r in LABEL_RULES if getattr(self.settings, r) and r not in followed]:
            raise UserError(f"test.{idle[0]} has no effect on these models' task. Leave it out.")
        work, notes = [], set[str]()
        for group in groups:
            data, stored = self._read(group), group.benchmark and group.benchmark.description
            fingerprint = data.fingerprints["data_fingerprint"]
            if skips_own_data and stored and stored["data_fingerprint"] == fingerprint:
                say(f"test.root is the data of {group.home.name}, so no test of its models.")
                continue
            for note in (note for note in data.notes if note not in notes):
                say(f"{data.name}: {note}")
            notes.update(data.notes)
            self._check(group, data)
            work.append((group, data, folder_name(data.name, fingerprint)))
        if not work:
            raise UserError("test.root is what these models were trained on. Choose other data.")
        for group, data, name in work:
            description = group.task.description(data) | {"is_test": True}
            write_benchmark(group.home / TESTS / name, data, description)
            for candidate in group.candidates:
                folder = FoldFolder(candidate.holder / TESTS / name)
                self._score(candidate, group.task, data, folder)
        return [name for _, _, name in work]

    def _read(self, group: Group) -> Dataset:
        trained = group.benchmark.description.get("regions") if group.benchmark else None
        own: dict[str, Any] = {r: None for r in LABEL_RULES if r not in group.task.label_rules}
        own["regions"] = self.settings.regions or trained
        rules = replace(self.settings, **own)
        try:
            data = load_unsplit(self.root, group.task, rules, group.labels).require_valid()
        except UserError as error:
            raise UserError(_for_test(str(error))) from error
        data.split, data.notes = dict.fromkeys(data.groups, 0), list(map(_for_test, data.notes))
        return data

    def _check(self, group: Group, data: Dataset) -> None:
        """All of a benchmark's cases count as seen, since they chose among its models."""
        trainings, runs = [], [self.runs]
        if benchmark := group.benchmark:
            trainings, runs = [Training.within(group.home)], [*runs, group.home.parent]
        own = [training.data_fingerprint for training in trainings]
        for member in (member for one in group.candidates for member in one.members):
            if (member / LINEAGE_FILE).exists():
                lineage = read_lineage(member)
                trainings += [t for t in lineage if t.data_fingerprint not in own]
        require_unseen(data, data.info, Training.joined(trainings), runs, "test")
        if benchmark:
            group.task.require_comparable(benchmark, data)

    def _score(self, candidate: Candidate, task: Task, data: Dataset, folder: FoldFolder) -> None:
        first = candidate.members[0]
        if not METHODS.resolve(ModelDescription.read(first).method, self.trust).reads_image:
            say(f"{candidate.title} is a folder of masks, which cannot be run on other data.")
            return
        with folder.exclusively():
            # Scores from before the set was described lack some columns.
            if folder.finished and "checked_unseen" in read_versioned(folder.path / "result.json"):
                return
            members = [
                load_method(member, self.device, self.trust, self.cuda_graphs)
                for member in candidate.members
            ]
            method = members[0] if len(members) == 1 else _Ensemble(Predictor(members, task))
            limits = Limits.average([Limits.read(member) for member in candidate.members])
            rows = score_cases(
                task, method, data, data.cases, folder.path, limits, member_count=len(members)
            )
            metrics = task.summarise(data, rows)
            result = {
                "name": data.name,
                "cases": len(rows),
                "synthetic": data.synthetic,
                "data_fingerprint": data.fingerprints["data_fingerprint"],
                "excluded": data.excluded,
                "metrics": metrics,
                "scored": candidate.facts,
                "checked_unseen": bool(benchmark_of(first) or read_lineage(first)),
            }
            write_result(folder.path, result, rows)
        say(f"{candidate.title} on {data.name}: {headline(task, data, metrics)}")


class _Ensemble(Method):
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.label_set = predictor.labels
        self.inference_batch_size = predictor.get_batch_size()

    def predict(self, image: Pixels) -> Prediction:
        return self.predictor.predict_pixels(image, check=False)

    def predict_batch(self, images: Sequence[Pixels]) -> list[Prediction]:
        return self.predictor.predict_batch(images, check=False)


def _of_fold(fold: Path) -> Candidate:
    return Candidate(FoldFolder(fold).title, [fold / "model"], fold)


def _of_folds(members: Sequence[Path]) -> Candidate:
    folds = [FoldFolder(member.parent) for member in members]
    result = read_versioned(folds[0].path / "result.json")
    place = folder_name("ensemble", [fold.title for fold in folds])
    name = f"{result['name']} (ensemble of {len(folds)})"
    facts = {key: result[key] for key in MODEL_KEYS if key in result} | {
        "model": f"{result['model']}-{place}",
        "name": name,
        "trained_as": result["model"],
        "cost": {k: len(folds) * v for k in COUNTED if (v := result["cost"].get(k))},
    }
    return Candidate(name, members, folds[0].model_folder / place, facts)


def _for_test(message: str) -> str:
    return with_settings_of(message, "test", [field.name for field in fields(FolderSettings)])
