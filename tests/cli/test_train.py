import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    REPOSITORY,
    SMALL_NETWORK,
    finished,
    modules_loaded_by,
    result,
    run,
    save,
    table,
    train,
    write_set,
)

from dentseg.cli.config.compose import compose_one
from dentseg.cli.config.expand import compose_inspection, compose_sweep
from dentseg.cli.config.overrides import read_command_line
from dentseg.cli.main import main
from dentseg.methods.storage import build_method


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["data.root=nowhere"], "nowhere does not exist"),
        (["data.root=."], "holds no images"),
        (["data.root="], "empty"),
        (["fold=7"], "there are 5 folds"),
        (["-m", "fold=0,7"], "there are 5 folds"),
        (["folds=11"], "there are 10"),
        (["encoder=efficientnet_b0"], "Did you mean efficientnet-b0?"),
        (["epoch=3"], "Did you mean epochs?"),
        (["width=500"], "Try width=512"),
        (["decoder=deeplabv3plus", "encoder=densenet121"], "Try decoder=unet"),
        (["decoder.channels=[8,8]"], "3 or 4 or 5 widths"),
        (["epochs=0"], "at least 1"),
        (["lr=fast"], "number above 0"),
        (["fold=0,1"], "Add -m"),
        (["-m", "experiment=demo,paper"], "one experiment at a time"),
        (["method=svm"], "needs a segmenter"),
        (["task=caries", "method=kmeans"], "needs a classifier"),
        (["task=restorations", "method=svm", "method.parameters.C=-1"], "'C' parameter"),
        (["method=kmeans", "method.k=silhuette"], "Did you mean silhouette?"),
        (["method=kmeans", "+method.clean_up=2"], "Did you mean cleanup?"),
        (["method=external"], "method.masks"),
        (["+views.odd=[{name:Flop}]"], "Flop is not known"),
        (["device=cuda:99"], "GPUs"),
        (["devices=2", "jobs=2"], "no launcher"),
        (["data=somewhere"], "data.root?"),
        (["data.root=~nobody-here"], "does not exist"),
        (["task=null"], "cannot be read"),
        (["data.layout=json"], "not a function"),
        (["resnet18"], "name=value"),
        (["+init_from=x"], "no setting “init_from”"),
        (["+data.share=0.5"], "no setting “data.share”"),
        (["+method.recipe.x=1"], "no setting “method.recipe.x”"),
        (["+encoder.depth=3", "method=kmeans"], "no setting “encoder.depth”"),
        (["+refine.sharpen=true"], "no setting “refine.sharpen”"),
        (["+trainer.gradient_clip=1"], "Did you mean gradient_clip_val?"),
        (["trainer.accelerator=gpu"], "Use device="),
        (["trainer.max_epochs=3", "epochs=2"], "one setting"),
        (["trainer.max_epochs=0"], "at least 1"),
        (["trainer.limit_val_batches=2"], "Add validation"),
        (["epochs=true"], "whole number"),
        (["lr=nan"], "number above 0"),
        (["validation=1"], "below 1"),
        (["validation=0.1", "method=atlas"], "no effect on method=atlas"),
        (["trainer.max_epochs=3", "method=atlas"], "no effect on method=atlas"),
        (["refine.mirror=true", "task=restorations", "method=cnn"], "no effect on method=cnn"),
        (["selection=pca", "task=restorations"], "no effect on method=hgwo-pso-svm"),
        (["data.regions=[a]"], "no effect on task=teeth"),
        (["data.teeth_labels=[a]", "task=regions"], "no effect on task=regions"),
        (["data.teeth_labels=[molar]"], "Their labels are: 255"),
        (["task=regions", "method=kmeans"], "needs a method that predicts regions"),
        (["hydra.run.dir=here"], "runs=DIR"),
        (["callbacks=early_stopping"], "add validation=0.1"),
        (["callbacks=early_stopping", "callbacks.early_stopping.patients=2"], "'patients'"),
        (["callbacks.mine._target_=json.JSONDecoder"], "not a subclass"),
        (["callbacks=early_stopping", "callbacks.early_stopping.patience=a"], "must be like 3"),
        (["callbacks=early_stopping", "callbacks.early_stopping.mode=max"], "the worst val_loss"),
        (["validation=0.2", "trainer.check_val_every_n_epoch=30"], "more than epochs=25"),
        (["trainer.max_epoch=3"], "Did you mean max_epochs?"),
        (["callbacks.mine.patience=2"], "names no class"),
    ],
)
def test_a_mistake_ends_in_one_message_before_any_work(
    refused, small_set, tmp_path, settings, words
):
    assert words in refused(
        "train", f"data.root={small_set}", "encoder.pretrained=false", *settings
    )
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["evaluate", "+margn=0.1"], "Did you mean margin?"),
        (["evaluate", "scores=a.csv", "metric=iou_pooled"], "no effect on scores"),
        (["evaluate", "higher_is_better=false"], "is for scores"),
        (["evaluate", "test.exclude=[1]"], "without test.root"),
        (["check", "+data.share=0.5"], "no setting “data.share”"),
        (["cost", "+depth=3"], "no setting “depth”"),
        (["predict", "model=otsu", "input=.", "output=out", "polygons=yolo"], "coco, labelme"),
    ],
)
def test_the_other_commands_refuse_what_would_not_act(refused, command, words):
    assert words in refused(*command)


def test_a_users_own_setting_acts_if_something_refers_to_it_and_else_is_refused(small_set, refused):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/typo.yaml").write_text("# @package _global_\nepoch: 3")
    assert "Did you mean epochs?" in refused("train", "--config-dir", "mine", "experiment=typo")
    (fold,) = train(small_set, "runs", "method=kmeans", "+clusters=3", "method.k=${clusters}")
    assert result(fold)["choices"]["k"] == 3


def test_a_setting_need_act_on_one_job_of_a_sweep_only(capsys):
    settings = ["-m", "method=atlas,unet", "validation=0.1"]
    assert len(compose_sweep(read_command_line(settings)).configs) == 2
    compose_inspection(["method=atlas", "epochs=3"])
    assert capsys.readouterr().err == "Not used by this command: epochs.\n"


def test_a_loss_that_turns_nan_leaves_no_finished_record(refused, small_set):
    assert "NaN" in refused("train", f"data.root={small_set}", *SMALL_NETWORK, "lr=1e30")
    assert not finished("runs")


def test_a_wrong_dentseg_data_is_an_error(refused, monkeypatch):
    monkeypatch.setenv("DENTSEG_DATA", "forgotten")
    assert "forgotten does not exist" in refused("train")


def test_one_class_is_refused_and_a_rare_one_is_noted(refused, tmp_path, capsys):
    root, settings = write_set(tmp_path / "data", 6), ["task=restorations", "method=svm", "folds=3"]
    (root / "labels.csv").write_text("image,label\n" + "".join(f"{i},a\n" for i in range(6)))
    assert "two or more" in refused("train", f"data.root={root}", *settings)
    (root / "labels.csv").write_text("image,label\n0,a\n1,a\n2,a\n3,b\n4,b\n5,c")
    assert len(train(root, "runs", "-m", "fold=0,1,2", *settings)) == 3
    assert "“c” occurs in 1 of 3 folds" in capsys.readouterr().out


def test_awkward_paths_work_and_the_data_stay_untouched(small_set, tmp_path, monkeypatch):
    root = shutil.copytree(small_set, tmp_path / "Röntgen (2024), ${x} it's" / "患者")
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    monkeypatch.setenv("HOME", str(tmp_path))
    (fold,) = train(
        f"~/{root.relative_to(tmp_path)}", "my [runs]", "method=atlas", "data.exclude=[3]"
    )
    assert fold.parts[1].startswith("患者-teeth-")
    assert result(fold)["excluded"] == ["3"]
    assert before == {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


def test_only_settings_that_matter_make_another_model(small_set):
    assert (
        len(train(small_set, "a", "-m", "method=otsu", "encoder=resnet18,resnet50", "lr=1,2")) == 1
    )
    assert (
        len(train(small_set, "b", "-m", *SMALL_NETWORK, "lr=1e-3,1e-4", "compile=false,auto")) == 2
    )


def test_a_renamed_folder_and_another_spelling_of_a_number_are_the_same_run(small_set, tmp_path):
    first = train(small_set, "runs", "method=esfcm-otsu")
    moved = shutil.copytree(small_set, tmp_path / "data")
    assert train(moved, "runs", "method=esfcm-otsu", "method.m=2") == first


def test_fold_all_has_a_cost_and_no_scores(small_set, refused):
    (fold,) = train(small_set, "runs", *SMALL_NETWORK, "fold=all")
    assert (fold.name, result(fold)["metrics"]) == ("fold-all", {})
    assert result(fold)["cost"]["parameters"] > 0
    assert "fitting on 10 cases" in (fold / "train.log").read_text()
    assert "No fold" in refused("evaluate")


@pytest.mark.parametrize(
    ("settings", "jobs", "models"),
    [
        (["experiment=paper"], 50, 10),
        (["-m", "experiment=paper", "folds=3", "encoder=resnet18"], 3, 1),
        (["experiment=restorations", "fold=0"], 8, 8),
        (["experiment=clustering", "fold=0"], 14, 14),
        (["experiment=caries", "fold=1"], 24, 24),
        (["experiment=demo", "fold=0"], 9, 5),
    ],
)
def test_experiments_sweep_by_themselves(settings, jobs, models):
    configs = compose_sweep(read_command_line(settings)).configs
    assert (len(configs), len({str(config["method"]) for config in configs})) == (jobs, models)


@pytest.mark.parametrize("folds", [3, 7])
def test_an_experiment_runs_every_fold_of_the_users_split(tmp_path, folds):
    root = write_set(tmp_path / "data")
    (root / "labels.csv").write_text(
        "image,fold\n" + "".join(f"{i},{i % folds}\n" for i in range(10))
    )
    done = train(root, "runs", "experiment=clustering", "method=atlas")
    assert [result(fold)["fold"] for fold in done] == list(range(folds))


def test_any_selection_can_replace_the_swarm(small_set):
    (fold,) = train(small_set, "runs", "task=restorations", "method.selection=pca")
    assert result(fold)["choices"]["components"] >= 1


def test_transfer_takes_timms_weights_and_a_lower_rate_for_a_transformer():
    settings = ["task=restorations", "method=transfer"]
    transfer = build_method(compose_inspection([*settings, "encoder.source=smp"]).method)
    assert not transfer.encoder.from_smp
    assert transfer.encoder.max_lr is None
    swin = build_method(compose_inspection([*settings, "encoder=swin-tiny"]).method)
    assert (swin.encoder.max_lr, swin.recipe.lr) == (1e-4, 1e-3)


@pytest.mark.parametrize("encoder", ["convnext-atto", "convnext-tiny"])
def test_a_convnext_trains_under_the_fast_recipes_rate(encoder):
    method = build_method(compose_inspection(["recipe=fast", f"encoder={encoder}"]).method)
    assert (method.encoder.max_lr, method.recipe.lr) == (1e-3, 8e-3)


def test_the_order_of_defaults():
    assert compose_one("train", ["task=restorations"])["method"]["name"] == "hgwo-pso-svm"
    assert (
        compose_one("train", ["task=restorations", "method=cnn"])["method"]["recipe"]["lr"] == 1e-4
    )
    assert compose_one("train", ["method=cnn", "lr=0.5"])["method"]["recipe"]["lr"] == 0.5


def test_a_config_file_with_a_built_in_name_is_refused(refused, tmp_path):
    (tmp_path / "mine/encoder").mkdir(parents=True)
    (tmp_path / "mine/encoder/resnet18.yaml").touch()
    assert "Rename it" in refused("train", "--config-dir", "mine")


def test_check_names_errors_and_training_refuses_them(small_set, tmp_path, refused, capsys):
    root = shutil.copytree(small_set, tmp_path / "data")
    run("check", f"data.root={root}")
    (root / "images/1.png").write_text("not a picture")
    shutil.copy(root / "images/2.png", root / "images/<b>.png")
    save(root / "masks/4.png", np.zeros((3, 3), bool))
    assert main(["check", f"data.root={root}"]) == 1
    shown, page = capsys.readouterr().out, (tmp_path / "runs/check.html").read_text()
    for text in (shown, page, refused("train", f"data.root={root}")):
        assert all(part in text for part in ("1.png is not an image", ".png has no mask", "3×3"))
    assert "2 = <b>" in shown
    assert "2 = &lt;b&gt;" in page
    assert "data:image/jpeg" in page


def test_help_imports_nothing_heavy():
    assert not {"numpy", "hydra", "torch"} & modules_loaded_by("train", "--help")


def test_the_wheel_works_from_an_empty_folder(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "dentseg", source / "dentseg")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import sys; sys.path.insert(0, 'site'); from dentseg.cli import main as cli; "
        "assert '/site/' in '/' + cli.__file__; "
        "sys.exit(cli.main(['train', 'method=atlas', 'data.phantoms=5']) or cli.main(['evaluate']))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert table(tmp_path / "runs/report/summary.csv").name.tolist() == ["atlas"]
