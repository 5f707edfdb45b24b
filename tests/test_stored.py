"""What each released format stored still opens. scripts/store_format.py writes the archives."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY, dice, finished, result, run, table, train

import dentseg
from dentseg.data.formats.instance_file import read_instances
from dentseg.data.formats.picture_masks import read_masks
from dentseg.data.teeth.mouth import Mouth
from dentseg.methods import Classifier
from dentseg.methods.storage import METHODS
from dentseg.runs.identity import model_identity
from dentseg.runs.migrations import FORMAT, FORMAT_1_PATHS

# Each archive, and how many folds it holds.
ARCHIVES = {"format-1": 28, "format-1-more": 13, "format-2": 37, "format-2-zoom": 1}
ARCHIVES |= {"format-2-numbering": 3, "format-2-finetune": 2, "format-2-findings": 9}
EARLIER_DEFAULTS = {
    "dbscan": ["method.eps=k-distance", "method.min_samples=6"],
    "cnn": ["class_weights=true", "method.warm_up=0"],
}
# Each bundle, and the folds that it was exported from.
BUNDLES = {
    "bundle": "*/unet-*",
    "unet-bundle": "*-teeth-*/unet-*",
    "regions-bundle": "*-regions-*/unet-*",
    "numbering-bundle": "*/instance-*",
    "findings-bundle": "*/transfer-*",
    "cnn-bundle": "*/cnn-*",
    "logistic-bundle": "*/logistic-*",
}


@pytest.fixture(params=ARCHIVES)
def archive(request, tmp_path, monkeypatch):
    shutil.unpack_archive(REPOSITORY / f"tests/stored/{request.param}.zip", tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # a user's method lies in the archive
    yield request.param
    sys.modules.pop("my_lab", None)


def assert_predicts(model, fold):
    cases = table(fold / "cases.csv")
    now = [model.predict(f"phantoms/images/{case}.png") for case in cases.case]
    if isinstance(model.members[0], Classifier):
        bridges = [prediction.probabilities["bridge"] for prediction in now]
        assert bridges == pytest.approx(cases.p_bridge.tolist(), abs=1e-3), fold
    elif model.task.numbers_teeth:
        stored = np.array([read_instances(fold / "masks", c, Mouth).numbers() for c in cases.case])
        numbers = np.array([prediction.numbers for prediction in now])
        assert np.mean((numbers == stored)[numbers + stored > 0]) > 0.97, fold
    else:
        stored = [read_masks(fold / "masks", case, model.labels) for case in cases.case]
        assert dice(np.array([prediction.mask for prediction in now]), np.array(stored)) > 0.99, (
            fold
        )


def test_the_current_format_has_an_archive():
    assert f"format-{FORMAT}" in ARCHIVES


def test_every_model_and_bundle_predicts_its_record(archive):
    assert len(finished("runs")) == ARCHIVES[archive]
    for fold in finished("runs"):
        if result(fold)["name"] != "external":
            assert_predicts(dentseg.load(fold, "cpu", trust="my_lab"), fold)
    for bundle in Path().glob("*bundle"):
        folds = sorted(Path("runs").glob(f"{BUNDLES[bundle.name]}/seed-0/fold-*"))
        for member, fold in zip(sorted(bundle.glob("member-*")) or [bundle], folds, strict=True):
            assert_predicts(dentseg.load(member), fold)


def test_every_record_is_read_and_reported(archive):
    stored = {fold.resolve(): result(fold)["seconds"] for fold in finished("runs")}
    read = dentseg.records("runs")
    assert dict(zip((Path(f).resolve() for f in read.folder), read.seconds, strict=True)) == stored
    # One report of each kind, since each takes seconds.
    tasks = {"1": "caries", "2": "regions", "numbering": "numbering", "findings": "findings"}
    task = tasks.get(archive.rpartition("-")[2], "teeth")
    (benchmark,) = Path("runs").glob(f"*-{task}-*")
    run("evaluate", f"runs={benchmark}", "output=report")
    reported = read[read.benchmark == benchmark.name]
    metric = json.loads(Path("report/statistics.json").read_text())["metric"]
    summary = table(Path("report/summary.csv")).set_index("model")[metric]
    assert summary.to_dict() == pytest.approx(reported.groupby("model")[metric].mean().to_dict())
    assert ("Sound against carious" in Path("report/report.html").read_text()) == (task == "caries")
    assert Path("report/tables/test-1-error-kinds.csv").exists() == archive.endswith("finetune")


def with_earlier_defaults(command):
    """As the changelog advises, for each method whose default has changed."""
    methods = next((s for s in command if s.startswith("method=")), "")
    rest = [s for s in command if s != methods] + ["features=caries"] * ("task=caries" in command)
    names = methods.removeprefix("method=").split(",")
    kept = [name for name in names if name and name not in EARLIER_DEFAULTS]
    yield from [rest + [f"method={','.join(kept)}"] * bool(kept)] * bool(kept or not methods)
    for name in EARLIER_DEFAULTS.keys() & names:
        yield [*rest, f"method={name}", *EARLIER_DEFAULTS[name]]


def test_the_same_commands_find_their_folds_finished(archive, capsys):
    before = finished("runs")
    for command in json.loads(Path("commands.json").read_text()):
        for one in [command] if archive.endswith("findings") else with_earlier_defaults(command):
            run(*one)
    # This archive's `eps=grid` tried fewer values, so today's is another model.
    again = ["dbscan"] if archive.endswith("findings") else []
    assert capsys.readouterr().out.count("fitting on") == len(again)
    assert [result(fold)["name"] for fold in set(finished("runs")) ^ set(before)] == again


def test_a_checkpoint_that_cannot_be_resumed_starts_its_fold_again(capsys):
    shutil.unpack_archive(REPOSITORY / "tests/stored/format-1-more.zip")
    (checkpoint,) = Path("interrupted").rglob("checkpoint.ckpt")
    run(*json.loads(Path("interrupted/command.json").read_text()))
    assert "starts again" in capsys.readouterr().out
    assert table(checkpoint.with_name("history.csv")).epoch.tolist() == list(range(1, 11))


def test_no_stored_model_names_a_module_of_dentseg(small_set):
    (fold,) = train(small_set, "runs", "task=restorations", "method=svm", "selection=chi2")
    stored = [path.read_text() for path in fold.parents[2].rglob("*.json")]
    stored.append(zipfile.ZipFile(fold / "model/pipeline.skops").read("schema.json").decode())
    assert not [text for text in stored if "dentseg." in text]


def test_a_class_can_move_without_losing_its_models(small_set, tmp_path, monkeypatch):
    (fold,) = train(small_set, "runs", "method=atlas")
    (tmp_path / "moved.py").write_text("from dentseg.methods.atlas import Atlas as Floor")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(METHODS.paths, "atlas", "moved.Floor")
    assert train(small_set, "runs", "method=atlas", "method._target_=moved.Floor") == [fold]
    assert dentseg.load(fold).predict(small_set / "images/0.png").mask.any()


def test_every_kind_is_a_method_and_none_of_format_1_is_lost():
    assert FORMAT_1_PATHS.keys() <= METHODS.paths.keys()
    assert len({METHODS.resolve({"kind": kind}) for kind in METHODS.paths}) == len(METHODS.paths)


def test_an_added_setting_renames_a_model_only_when_it_is_used():
    added = {"gain": 1, "refine.flip": False}
    before = model_identity({"kind": "new", "k": 2}, {})
    assert (
        model_identity({"kind": "new", "k": 2.0, "gain": 1, "refine": {"flip": False}}, added)
        == before
    )
    assert model_identity({"kind": "new", "k": 2, "gain": 2}, added) != before
    assert model_identity({"kind": "new", "k": 2, "refine": {"flip": True}}, added) != before
