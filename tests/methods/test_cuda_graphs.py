"""The logic around CUDA graphs, without a GPU. tests/test_device.py has the real captures."""

import numpy as np
import pytest
import torch
from helpers import SMALL_NETWORK, result, train
from networks import STEP_SETTINGS, build_training_step
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dentseg.methods.networks import graphs
from dentseg.methods.networks.inference import InferenceRunner
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.networks.optimizers import QUINTIC, MuonAdamW, orthogonalize


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        outputs = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, outputs))
        return outputs


class RecordedFunction:
    """A CUDA graph's semantics on a CPU: fixed operators on fixed memory, and no Python."""

    replay_count = 0

    def __init__(self, function, example_inputs):
        self.inputs = [tensor.clone() for tensor in example_inputs]
        with OperatorRecorder() as recorder:
            self.outputs = function(*self.inputs)
        self.calls = recorder.calls

    @torch.no_grad()
    def __call__(self, *inputs):
        type(self).replay_count += 1
        for static_input, tensor in zip(self.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        for operator, args, kwargs, static_outputs in self.calls:
            outputs = operator(*args, **kwargs)
            for static, output in zip(*map(tree_leaves, (static_outputs, outputs)), strict=True):
                if isinstance(static, torch.Tensor) and static.data_ptr() != output.data_ptr():
                    static.copy_(output)
        return self.outputs


@pytest.fixture
def simulated_graphs(monkeypatch):
    monkeypatch.setattr(graphs, "CapturedFunction", RecordedFunction)
    monkeypatch.setattr(graphs, "GRAPH_DEVICE_TYPES", ("cpu",))
    monkeypatch.setattr("dentseg.methods.networks.settings.AUTO_ENABLES_GRAPHS", True)
    monkeypatch.setattr(graphs, "MAX_SLOWDOWN", float("inf"))
    monkeypatch.setattr(RecordedFunction, "replay_count", 0)


@pytest.mark.parametrize("name", STEP_SETTINGS)
def test_step_has_no_host_synchronization_or_host_copy(name):
    module, batch = build_training_step(name)
    module.to("meta")  # which raises on .item() and on shapes that depend on values
    batch = [tensor.to("meta") for tensor in batch]
    module.compute_training_loss(*batch)  # the warm-up, which may fill caches
    with OperatorRecorder() as recorder:
        loss, logits = module.compute_training_loss(*batch)
        loss.backward()
    host_operators = [
        operator
        for operator, *tensors in recorder.calls
        if any(isinstance(t, torch.Tensor) and not t.is_meta for t in tree_leaves(tensors))
    ]
    assert host_operators == []
    assert len(logits) == 2
    assert sum(weight.grad is not None for weight in module.parameters()) > 10


@pytest.mark.parametrize(
    "settings",
    [
        # Nine cases leave a partial batch, which is accumulated onto a replayed one.
        ["batch_size=2", "accumulate=3", "refine.muon=true", "trainer.gradient_clip_val=1"],
        ["task=restorations", "method=cnn", "method.patience=0", "batch_size=3", "validation=0.2"],
    ],
)
def test_replayed_training_matches_eager_training(small_set, simulated_graphs, settings):
    common = [*SMALL_NETWORK, "epochs=2", "precision=fp32", *settings]
    (eager,) = train(small_set, "eager", *common, "cuda_graphs=false")
    assert RecordedFunction.replay_count == 0
    (replayed,) = train(small_set, "replayed", *common, "cuda_graphs=true")
    assert RecordedFunction.replay_count > graphs.TIMING_REPEATS
    assert [result(fold)["choices"]["cuda_graphs"] for fold in (eager, replayed)] == [False, True]
    assert result(eager)["model"] == result(replayed)["model"]
    weights = [load_file(fold / "model/weights.safetensors") for fold in (eager, replayed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_verification_rejects_a_value_that_the_capture_froze(simulated_graphs):
    def subtract_corner(images):
        return [images - images[0, 0].item()]

    images = torch.arange(12.0).view(3, 4)
    with pytest.raises(graphs.CaptureError, match="relative error"):
        graphs.capture_and_verify(subtract_corner, [images], 0.05)
    captured, _ = graphs.capture_and_verify(lambda x: [x - x[0, 0]], [images], 0.05)
    assert torch.equal(captured(images + 7)[0], images)


def test_verification_rejects_a_slower_graph(simulated_graphs, monkeypatch):
    monkeypatch.setattr(graphs, "MAX_SLOWDOWN", 0)
    with pytest.raises(graphs.CaptureError, match="the graph takes"):
        graphs.capture_and_verify(lambda x: [x + 1], [torch.ones(2, 2)], 0.05)


def test_failed_capture_falls_back_under_auto_and_stops_under_true(
    small_set, simulated_graphs, monkeypatch, capsys, refused
):
    def fail_capture(function, inputs):
        function(*inputs)
        raise RuntimeError("operation not permitted\nCUDA kernel errors might be reported later")

    (eager,) = train(small_set, "eager", *SMALL_NETWORK, "cuda_graphs=false")
    monkeypatch.setattr(graphs, "CapturedFunction", fail_capture)
    (fold,) = train(small_set, "auto", *SMALL_NETWORK)
    output = "".join(capsys.readouterr())
    assert "Not using CUDA graphs for training: the capture failed (operation not" in output
    assert result(fold)["choices"]["cuda_graphs"] is False
    assert len({(f / "model/weights.safetensors").read_bytes() for f in (eager, fold)}) == 1
    message = refused("train", f"data.root={small_set}", *SMALL_NETWORK, "cuda_graphs=true")
    assert "operation not permitted). Set cuda_graphs=auto." in message


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["trainer.detect_anomaly=true"], "detect_anomaly"),
        (["devices=2"], "devices=2"),
        (
            [
                "callbacks.swa._target_=pytorch_lightning.callbacks.StochasticWeightAveraging",
                "callbacks.swa.swa_lrs=1e-3",
            ],
            "StochasticWeightAveraging may change the network",
        ),
    ],
)
def test_incompatible_settings_are_refused(
    small_set, simulated_graphs, refused, settings, expected
):
    arguments = [f"data.root={small_set}", *SMALL_NETWORK, "cuda_graphs=true", *settings]
    assert expected in refused("train", *arguments)


def test_cuda_graphs_true_is_refused_on_a_cpu(small_set, refused):
    message = refused("train", f"data.root={small_set}", *SMALL_NETWORK, "cuda_graphs=true")
    assert "the device is cpu" in message


def test_predict_refuses_cuda_graphs_true_without_a_network_on_a_gpu(unet, small_set, refused):
    arguments = ["predict", f"input={small_set / 'images'}", "output=out", "cuda_graphs=true"]
    assert "the device is cpu" in refused(*arguments, f"model={unet}", "device=cpu")
    assert "needs a trained network" in refused(*arguments, "model=kmeans")


@pytest.mark.parametrize(("setting", "eager_calls"), [(True, 0), ("auto", 10), (False, 12)])
def test_inference_is_captured_when_due(simulated_graphs, setting, eager_calls):
    module = GreyInput(torch.nn.Conv2d(3, 2, 3)).eval()
    runner = InferenceRunner(module, (8, 8))
    runner.set_cuda_graphs(setting)
    for images in np.random.default_rng(0).integers(256, size=(12, 1, 8, 8), dtype=np.uint8):
        expected = module(torch.tensor(images)[:, None]).detach().numpy()
        assert np.array_equal(runner.run_batch(images)[0], expected)
    verification_count = graphs.TIMING_REPEATS if setting else 0
    assert RecordedFunction.replay_count == 12 - eager_calls + verification_count


def test_batched_orthogonalization_matches_the_polynomial_on_singular_values():
    torch.manual_seed(0)
    shapes = [(64, 900), (80, 300), (16, 144), (30, 7), (12, 12)]
    matrices = [torch.randn(shape) * torch.logspace(-3, 0, shape[0])[:, None] for shape in shapes]
    a, b, c = QUINTIC
    for matrix, actual in zip(matrices, orthogonalize(matrices), strict=True):
        left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
        values = values / values.norm()
        for _ in range(5):
            values = a * values + b * values**3 + c * values**5
        expected = left @ values.diag() @ right
        assert (actual - expected).norm() < 2e-3 * expected.norm()
    assert not orthogonalize([torch.zeros(3, 5)])[0].any()


@pytest.mark.parametrize("rank", [1, 2])
def test_orthogonalization_is_stable_under_tf32(rank):
    class Tf32Products(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.overloadpacket.__name__ in ("mm", "bmm", "baddbmm"):
                factors = [
                    ((t.view(torch.int32) + 0x1000) & ~0x1FFF).view(t.dtype) for t in args[-2:]
                ]
                args = (*args[:-2], *factors)  # rounded to 10 bits of mantissa
            return operator(*args, **(kwargs or {}))

    torch.manual_seed(0)
    matrices = [torch.randn(rows, rank) @ torch.randn(rank, 576) for rows in (16, 64, 128)]
    with Tf32Products():
        results = orthogonalize([matrix + 1e-3 * torch.randn_like(matrix) for matrix in matrices])
    assert max(torch.linalg.matrix_norm(matrix, 2) for matrix in results) < 1.3


def test_muon_launches_four_operators_per_matrix():
    def count_operators(matrix_count):
        matrices = [torch.randn(8, 4, 3, 3) for _ in range(matrix_count)]
        matrices = [matrix.to(memory_format=torch.channels_last) for matrix in matrices]
        optimizer = MuonAdamW(matrices, [torch.ones(1)], lr=0.1, fused=True)
        for _ in range(2):
            for matrix in matrices:
                matrix.grad = torch.randn_like(matrix)
            with OperatorRecorder() as recorder:
                optimizer.step()
        return sum(not operator.is_view for operator, *_ in recorder.calls)

    assert count_operators(8) - count_operators(2) == 4 * 6
    assert count_operators(8) < 100
