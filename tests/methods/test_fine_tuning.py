"""`init=MODEL` and `data.fraction`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL_NETWORK, finished, read_mask, result, run, save, table, train, write_set
from numbered import write_numbered
from PIL import Image
from safetensors.torch import load_file

import dentseg

SHORT = ["recipe=finetune", "epochs=1", "epoch_size=8", "device=cpu", "folds=2"]
HEAD = "body.segmentation_head.0.weight"


@pytest.fixture
def theirs(tmp_path):
    return write_set(tmp_path / "theirs", 6, first_seed=50)


def tuned(root, runs, parent, *settings):
    """The child's fold."""
    folds = train(root, runs, f"init={parent}", *SHORT, *settings)
    return next(fold for fold in folds if "finetuned" in str(fold) and "parent-" not in str(fold))


def weights(fold):
    return load_file(fold / "model/weights.safetensors")


def test_a_child_inherits_and_is_reported_beside_its_parent(unet, theirs, capsys):
    parent = unet / "seed-0/fold-0"
    child = tuned(theirs, "runs", parent)
    settings = result(child)["settings"]
    assert (settings["encoder"]["name"], settings["recipe"]["width"]) == ("small", 64)
    assert not settings["refine"]["zoom"]
    assert str(unet) not in json.dumps(result(child))
    untouched = finished("runs")[0]
    for case in table(untouched / "cases.csv").case:
        expected = dentseg.load(parent).predict(theirs / f"images/{case}.png").mask
        assert (read_mask(untouched / f"masks/{case}.png") == expected).all()
    run("evaluate", "radiographs=false")
    row = table(Path("runs/report/tables/fine-tuning.csv")).iloc[0]
    assert row["Untouched parent"] == pytest.approx(result(untouched)["metrics"]["dice_pooled"])
    run("export", f"model={child}", "output=bundle")
    card = Path("bundle/MODEL_CARD.md").read_text()
    assert "Fine-tuned from unet-small, trained on 8 cases of clinic" in card

    moved = shutil.copytree(parent, "moved")
    capsys.readouterr()
    assert tuned(theirs, "runs", moved) == child
    assert "Finished already" in capsys.readouterr().out
    assert tuned(theirs, "again", unet / "seed-0/fold-1").parents[1].name != child.parents[1].name


def test_spoiling_the_scored_truth_moves_no_fine_tuned_prediction(unet, theirs):
    child = tuned(theirs, "runs", unet, "data.fraction=0.7")
    scored = list(table(child / "cases.csv").case)
    for case in scored:
        save(theirs / f"masks/{case}.png", np.roll(read_mask(theirs / f"masks/{case}.png"), 19, 0))
    spoilt = tuned(theirs, "spoilt", unet, "data.fraction=0.7")
    assert result(spoilt)["metrics"] != result(child)["metrics"]
    assert all(torch.equal(one, weights(spoilt)[name]) for name, one in weights(child).items())
    for case in scored:
        assert np.array_equal(*(read_mask(f / f"masks/{case}.png") for f in (child, spoilt)))


def test_no_case_that_an_ancestor_trained_on_is_scored(unet, small_set, theirs, refused):
    def message(root, parent, *folds):
        return refused("train", "-m", f"data.root={root}", f"init={parent}", *SHORT[:-1], *folds)

    assert "also in clinic" in message(small_set, unet / "seed-0/fold-1")
    child = tuned(theirs, "runs", unet, "fold=all")
    third = write_set(Path("third"), 5, first_seed=80)
    for part in ("images", "masks"):
        for path in (small_set / part).iterdir():
            shutil.copy(path, third / part / f"old-{path.name}")
    assert "are also in clinic" in message(third, child, "fold=0,1,2,3,4")
    assert "also in clinic" in refused("evaluate", f"model={child}", "test.root=third")


def test_on_the_parents_own_split_each_fold_starts_from_its_namesake(unet, small_set):
    child = train(small_set, "runs", f"init={unet}", *SHORT[:-1], "fold=1")[-1]
    assert result(child)["ancestors"][0]["fold"] == 1


def test_cropped_copies_and_patients_of_the_parent_are_refused(tmp_path, refused):
    for name, seed in (("ours", 0), ("theirs", 50)):
        root = write_set(tmp_path / name, 4, first_seed=seed)
        (root / "labels.csv").write_text("image,patient\n0,a\n1,b\n2,c\n3,d")
    for part in ("images", "masks"):
        large = Image.open(f"ours/{part}/0.png").resize((600, 280), Image.BICUBIC)
        large.save(f"ours/{part}/0.png")
        large.crop((40, 10, 590, 270)).save(f"theirs/{part}/0.png")
    (parent,) = train("ours", "runs", *SMALL_NETWORK, "folds=2", "fold=all")
    command = ["train", "-m", "data.root=theirs", f"init={parent}", *SHORT, "fold=0,1"]
    assert "data.exclude=[0]" in refused(*command, "data.same_patients=false")
    assert "data.same_patients=false" in refused(*command, "data.exclude=[0]")


def test_other_classes_keep_the_channels_that_the_parent_has(unet, tmp_path):
    root, parent = write_numbered(tmp_path / "numbered", first_seed=50), unet / "seed-0/fold-0"
    still = ["lr=1e-9", "weight_decay=0"]
    regions = tuned(root, "a", parent, *still, "task=regions", "data.regions=[filling,Tooth=1?]")
    assert torch.allclose(weights(regions)[HEAD][1], weights(parent)[HEAD][0], atol=1e-6)
    assert len(finished("a")) == 1
    numbering = tuned(root, "b", parent, *still, "task=numbering")
    assert torch.allclose(weights(numbering)[HEAD][1], weights(parent)[HEAD][0], atol=1e-6)
    more = write_numbered(tmp_path / "more", 2, first_seed=60)
    child = tuned(more, "c", numbering, "task=numbering", "data.regions=[]")
    assert len(result(child)["ancestors"]) == len(finished("c")) == 2


def test_mistakes_get_one_message_before_any_training(unet, small_set, theirs, refused):
    (classifier,) = train(small_set, "other", "task=restorations", "method=majority")
    for settings, message in [
        ([f"init={unet}", "encoder=resnet18"], "which has encoder=small"),
        ([f"init={unet}", "decoder.channels=[8,8,8]"], "contradicts the parent"),
        ([f"init={unet}", "width=128"], "which has width=64"),
        ([f"init={unet}", "refine.zoom=true"], "contradicts the parent"),
        ([f"init={unet}", "experiment=best"], "contradicts the parent"),
        ([f"init={unet}", "method=atlas"], "init has no effect"),
        ([f"init={classifier}"], "is a classifier"),
        (["init=nowhere"], "init=nowhere is not a finished fold"),
        (["recipe=finetune"], "needs init=MODEL"),
    ]:
        assert message in refused("train", f"data.root={theirs}", *settings)
    assert not Path("runs").exists()


def test_fractions_are_nested_score_the_same_cases_and_make_a_curve(small_set):
    folds = train(small_set, "runs", "-m", "method=atlas", "data.fraction=0.25,0.5,1")
    folds.sort(key=lambda fold: result(fold)["fraction"])
    seen = [set(json.loads((f / "model/lineage.jsonl").read_text())["images"]) for f in folds]
    assert list(map(len, seen)) == [2, 4, 8]
    assert seen[0] < seen[1] < seen[2]
    assert len({tuple(table(fold / "cases.csv").case) for fold in folds}) == 1
    run("evaluate", "radiographs=false")
    curve = table(Path("runs/report/tables/score-cases.csv"))
    assert list(curve["Training cases"]) == [2, 4, 8]
    assert list(curve.Dice) == pytest.approx([result(f)["metrics"]["dice_pooled"] for f in folds])
