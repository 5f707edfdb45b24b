"""What must hold on whichever device is present. `benchmarks/suite.py` runs these."""

import os

import pytest
import pytorch_lightning as pl
import torch
from helpers import MOBILENET, SMALL_NETWORK, read_mask, result, train
from networks import STEP_SETTINGS, build_training_step

import dentseg
from dentseg.methods.networks import hardware
from dentseg.methods.networks.callbacks.cuda_graphs import CudaGraphCallback
from dentseg.methods.networks.graphs import CapturedFunction, CaptureError, capture_and_verify

DEVICE = os.environ.get("DENTSEG_TEST_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
NETWORK = [*(SMALL_NETWORK if DEVICE == "cpu" else MOBILENET), f"device={DEVICE}"]
pytestmark = pytest.mark.device


def needs_gpus(count):
    enough = DEVICE == "cuda" and torch.cuda.device_count() >= count
    return pytest.mark.skipif(not enough, reason=f"needs {count} CUDA GPU{'s' * (count > 1)}")


@pytest.mark.parametrize(
    "settings",
    [
        ["workers=1", "refine.weight_average=0.9", "refine.mirror=true", "validation=0.2"],
        pytest.param(["precision=fp16", "trainer.gradient_clip_val=1"], marks=needs_gpus(1)),
        pytest.param(
            ["cuda_graphs=true", "refine.weight_average=0.9", "validation=0.2"], marks=needs_gpus(1)
        ),
        pytest.param(
            ["cuda_graphs=true", "precision=fp16", "trainer.gradient_clip_val=1"],
            marks=needs_gpus(1),
        ),
        pytest.param(["devices=2"], marks=needs_gpus(2)),
    ],
)
def test_a_gpu_or_cpu_learns_and_the_cpu_repeats_its_masks(small_set, settings):
    (fold,) = train(small_set, "runs", *NETWORK, "epochs=8", *settings)
    record = result(fold)
    assert record["hardware"] == hardware.device_name(hardware.pick_device(DEVICE))
    assert record["metrics"]["dice_pooled"] > 0.5
    assert record["cost"]["latency_ms"] > 0
    model = dentseg.load(fold, "cpu")
    for path in (fold / "masks").iterdir():
        again = model.predict(small_set / "images" / path.name).mask
        assert (again != read_mask(path)).mean() < 1e-3


def test_a_gpu_or_cpu_trains_a_classifier(small_set):
    (fold,) = train(small_set, "runs", *NETWORK, "task=restorations", "method=transfer")
    found = dentseg.load(fold, DEVICE).predict(small_set / "images/0.png").probabilities
    on_cpu = dentseg.load(fold, "cpu").predict(small_set / "images/0.png").probabilities
    assert found == pytest.approx(on_cpu, abs=1e-3)


@needs_gpus(1)
@pytest.mark.parametrize(
    "settings",
    [
        ["recipe=fast", "refine.mirror=true"],
        ["task=numbering", "data.root=null", "data.phantoms=10"],
        ["task=restorations", "method=transfer"],
    ],
)
@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_gpu_inference_matches_the_cpu(small_set, settings, cuda_graphs):
    (fold,) = train(small_set, "runs", *NETWORK, f"cuda_graphs={cuda_graphs}", *settings)
    assert result(fold)["choices"]["cuda_graphs"] == cuda_graphs
    model = dentseg.load(fold, DEVICE, cuda_graphs=cuda_graphs)
    reference = dentseg.load(fold, "cpu")
    for path in sorted((small_set / "images").iterdir())[:3]:
        actual = model.predict(path, check=False).as_array()
        assert abs(actual - reference.predict(path, check=False).as_array()).max() < 1e-3
    assert bool(model.members[0].runner.functions) == cuda_graphs


class LossHistory(pl.Callback):
    def __init__(self):
        self.losses = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.losses.append(outputs["loss"])


@needs_gpus(1)
@pytest.mark.parametrize(
    ("name", "precision", "accumulate"),
    [
        *((name, "32-true", 1) for name in STEP_SETTINGS),
        ("teeth", "bf16-mixed", 2),
        ("transfer", "16-mixed", 3),
    ],
)
def test_captured_training_matches_eager_training(name, precision, accumulate, tmp_path):
    def fit(callbacks):
        torch.manual_seed(0)
        module, (images, targets) = build_training_step(name, batch_size=8)
        initial = torch.cat([weight.detach().flatten() for weight in module.parameters()])
        # Unlike AdamW, SGD does not amplify the rounding of gradients that are nearly zero.
        module.configure_optimizers = lambda: torch.optim.SGD(module.parameters(), 1e-5)
        batches = [(images.roll(shift, -1), targets) for shift in range(5)]
        batches.append((images[:5], targets[:5]))
        history = LossHistory()
        pl.Trainer(
            accelerator=DEVICE,
            devices=1,
            plugins=build_precision_plugins(precision),
            max_epochs=1,
            accumulate_grad_batches=accumulate,
            callbacks=[*callbacks, history],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module, torch.utils.data.DataLoader(batches, batch_size=None))
        update = torch.cat([weight.detach().flatten() for weight in module.parameters()]) - initial
        buffers = torch.cat([buffer.flatten().float() for buffer in module.buffers()])
        return torch.stack(history.losses), update, buffers

    eager = fit([])
    captured = fit([CudaGraphCallback(True, tmp_path / "captured")])
    assert (tmp_path / "captured").exists()
    for actual, expected, tolerance in zip(captured, eager, (0.01, 0.2, 1e-4), strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


def build_precision_plugins(precision):
    if precision == "32-true":
        return []
    scaler = torch.amp.GradScaler(DEVICE, init_scale=64) if precision == "16-mixed" else None
    return [pl.plugins.MixedPrecision(precision, DEVICE, scaler)]


@needs_gpus(1)
def test_host_synchronization_fails_the_capture_and_leaves_the_gpu_usable():
    images = torch.rand(4, 4, device="cuda")
    with pytest.raises(CaptureError, match="synchroniz"):
        capture_and_verify(lambda x: [x * x.sum().item()], [images], 0.01)
    assert torch.rand(4, device="cuda").sum() > 0
    assert torch.equal(CapturedFunction(lambda x: [2 * x], [0 * images])(images)[0], 2 * images)
