"""Lightning's own settings, callbacks and idioms."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import SMALL_NETWORK, dice, picture, read_mask, result, run, save, table, train
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import dentseg
from dentseg.data.cases import Pixels
from dentseg.data.resize import resize_mask
from dentseg.data.targets import TEETH
from dentseg.methods.inner_cv import hold_out
from dentseg.methods.networks.augmentation import View
from dentseg.methods.networks.datamodule import RadiographDataModule
from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.methods.networks.losses import BceDice
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.module import NetworkModule
from dentseg.methods.networks.settings import Recipe
from dentseg.tasks.teeth import Teeth

NO_EPOCHS = [setting for setting in SMALL_NETWORK if not setting.startswith("epochs")]
HEAD = "body.segmentation_head.0.weight"


def weights(fold):
    return load_file(fold / "model/weights.safetensors")


def test_the_module_and_the_datamodule_work_under_a_plain_trainer():
    image, mask = picture(size=(64, 32))
    views = View.all_of({"as_is": []}, TEETH)
    dataset = AugmentedDataset([Pixels.of(image)], [Pixels.of(mask)], (64, 32), views, seed=0)
    network = GreyInput(torch.nn.Conv2d(3, 1, 3, padding=1))
    module = NetworkModule(network, BceDice(), Recipe(9, 1, 0.05, 64, 32), seed=0)
    trainer = pl.Trainer(accelerator="cpu", max_epochs=9, logger=False, enable_progress_bar=False)
    trainer.fit(module, RadiographDataModule(dataset, dataset, batch_size=1))
    found = module(torch.tensor(image)[None, None])[0, 0].detach().numpy() > 0
    assert trainer.callback_metrics["val_dice"] == pytest.approx(dice(found, mask))


def test_lightnings_names_are_the_same_model_as_ours(small_set):
    (fold,) = train(small_set, "runs", *NO_EPOCHS, "+trainer.max_epochs=2", "trainer.precision=32")
    assert table(fold / "history.csv").epoch.tolist() == [1, 2]
    same = ["epochs=2", "precision=fp32", "trainer.gradient_clip_val=null", "validation=0"]
    assert train(small_set, "runs", *NO_EPOCHS, *same) == [fold]


def test_gradient_clipping_acts_in_mixed_precision_and_makes_another_model(small_set, monkeypatch):
    norms, step = [], torch.optim.AdamW.step

    def watched(optimizer, closure):
        def measured():
            loss = closure()
            grads = [p.grad for p in optimizer.param_groups[0]["params"] if p.grad is not None]
            norms.append(float(torch.nn.utils.get_total_norm(grads)))
            return loss

        return step(optimizer, measured)

    monkeypatch.setattr(torch.optim.AdamW, "step", watched)
    settings = ["-m", *SMALL_NETWORK, "precision=bf16", "trainer.gradient_clip_val=null,0.01"]
    assert len(train(small_set, "runs", *settings)) == 2
    assert min(norms[:6]) > 0.1
    assert norms[6:] == pytest.approx([0.01] * 6, rel=1e-3)


def test_early_stopping_scores_the_best_epoch_and_never_sees_the_scored_fold(small_set, tmp_path):
    root = shutil.copytree(small_set, tmp_path / "data")
    settings = [*NO_EPOCHS, "validation=0.25", "precision=fp32"]
    stop = ["epochs=30", "callbacks=early_stopping", "callbacks.early_stopping.patience=1"]
    (fold,) = train(root, "a", *settings, *stop)
    history, scored = table(fold / "history.csv"), table(fold / "cases.csv").case
    best = history.val_loss.idxmin() + 1
    assert len(history) == best + 1 < 30
    held_out = result(fold)["choices"]["validation_cases"]
    assert len(held_out) == 2
    assert not set(held_out) & set(scored)

    for case in scored:
        save(root / f"masks/{case}.png", np.roll(read_mask(root / f"masks/{case}.png"), 20, 0))
    (shorter,) = train(root, "b", *settings, f"epochs={best}")
    assert torch.equal(weights(fold)[HEAD], weights(shorter)[HEAD])

    model = dentseg.load(fold)
    found = [model.predict(root / f"images/{case}.png").probability > 0.5 for case in held_out]
    truth = [resize_mask(read_mask(root / f"masks/{case}.png"), (64, 64)) for case in held_out]
    assert history.val_dice[best - 1] == pytest.approx(
        dice(np.array(found), np.array(truth)), abs=2e-3
    )


@given(
    st.lists(st.integers(1, 3), min_size=2, max_size=60), st.floats(0.01, 0.9), st.integers(0, 9)
)
def test_validation_holds_out_whole_patients_and_about_its_share(sizes, share, seed):
    groups = np.repeat([f"p{patient}" for patient in range(len(sizes))], sizes)
    learnt, held_out = hold_out([], groups.tolist(), share, seed)
    assert sorted([*learnt, *held_out]) == list(range(len(groups)))
    assert len(learnt) and len(held_out)
    assert not set(groups[learnt]) & set(groups[held_out])
    assert abs(len(held_out) - share * len(groups)) <= max(sizes)


def test_validation_takes_its_share_of_each_class():
    labels = ["a"] * 30 + ["b"] * 10
    _, held_out = hold_out(labels, list(map(str, range(40))), 0.2, seed=0)
    assert sorted(labels[i] for i in held_out) == ["a"] * 6 + ["b"] * 2


def test_stock_callbacks_and_a_users_own_work_together(small_set, monkeypatch):
    Path("my_callbacks.py").write_text(
        "import pytorch_lightning as pl\n"
        "class Steps(pl.Callback):\n"
        "    def on_train_epoch_end(self, trainer, module):\n"
        "        module.log('steps', float(trainer.global_step))\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = ["epochs=4", "validation=0.25", "trainer.check_val_every_n_epoch=2"]
    settings += [
        "callbacks=[lr_monitor,model_checkpoint]",
        "callbacks.a._target_=my_callbacks.Steps",
    ]
    settings += ["+callbacks.b._target_=pytorch_lightning.callbacks.TQDMProgressBar"]
    settings += ["schedule=one-cycle", "trainer.limit_train_batches=2"]
    (fold,) = train(small_set, "runs", *NO_EPOCHS, *settings)
    history = table(fold / "history.csv")
    assert history.steps.tolist() == [2, 4, 6, 8]
    assert history.val_dice.notna().tolist() == [False, True, False, True]
    assert history["lr-AdamW"].iloc[-1] < history["lr-AdamW"].max() / 5
    (best,) = fold.glob("checkpoints/*.ckpt")
    assert torch.equal(torch.load(best)["state_dict"][f"network.{HEAD}"], weights(fold)[HEAD])

    Path("my_callbacks.py").unlink()  # a stored model needs no callback, and so no trust
    sys.modules.pop("my_callbacks")
    run("predict", f"model={fold}", f"input={small_set}/images/0.png", "output=out")
    assert "my_callbacks" not in sys.modules


def test_the_best_dice_is_the_highest_and_a_profile_is_written(small_set):
    settings = ["callbacks=model_checkpoint", "callbacks.model_checkpoint.monitor=val_dice"]
    settings += ["epochs=3", "validation=0.25", "trainer.profiler=simple"]
    (fold,) = train(small_set, "runs", *NO_EPOCHS, *settings)
    best = table(fold / "history.csv").val_dice.idxmax() + 1
    assert f"Keeping epoch {best}" in (fold / "train.log").read_text()
    assert "training_step" in next(fold.glob("*profile.txt")).read_text()


def test_a_fold_that_is_stopped_while_scoring_keeps_its_averaged_weights(small_set, monkeypatch):
    settings = [*NO_EPOCHS, "epochs=2", "refine.weight_average=0.9"]
    (unbroken,) = train(small_set, "a", *settings)
    with monkeypatch.context() as patch:
        patch.setattr(Teeth, "score", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            train(small_set, "b", *settings)
    (resumed,) = train(small_set, "b", *settings)
    assert torch.equal(weights(unbroken)[HEAD], weights(resumed)[HEAD])


def test_stochastic_weight_averaging_changes_the_weights(small_set):
    swa = ["callbacks.swa._target_=pytorch_lightning.callbacks.StochasticWeightAveraging"]
    swa += ["callbacks.swa.swa_lrs=0.003", "callbacks.swa.swa_epoch_start=1"]
    (plain,) = train(small_set, "a", *NO_EPOCHS, "epochs=3")
    (averaged,) = train(small_set, "b", *NO_EPOCHS, "epochs=3", *swa)
    assert not torch.equal(weights(plain)[HEAD], weights(averaged)[HEAD])
