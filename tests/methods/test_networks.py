import copy
import json

import huggingface_hub.constants
import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import (
    DECODERS,
    ENCODERS,
    MOBILENET,
    SMALL_DECODER,
    SMALL_NETWORK,
    SMALL_RECIPE,
    finished,
    picture,
    result,
    run,
    table,
    train,
)
from safetensors.torch import load_file, save_file

from dentseg.cli.config.expand import compose_inspection
from dentseg.data.cases import Pixels
from dentseg.data.targets import TEETH
from dentseg.methods.networks import hardware
from dentseg.methods.networks.augmentation import View
from dentseg.methods.networks.cost import counted_cost, measured_cost
from dentseg.methods.networks.datamodule import RadiographDataModule
from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.methods.networks.losses import BceDice
from dentseg.methods.networks.models import cpu_kernels, encoders
from dentseg.methods.networks.models.cpu_kernels import use_fast_kernels
from dentseg.methods.storage import build_method

# Yalım et al., Table 1: millions of parameters, and GFLOPs.
TABLE_1 = {
    "efficientnet-b7": (67.1, 19.53),
    "efficientnet-b4": (20.2, 9.34),
    "efficientnet-b0": (6.3, 5.98),
    "densenet169": (21.2, 19.33),
    "densenet201": (28.6, 22.70),
    "densenet121": (13.6, 16.89),
    "resnet50": (32.5, 21.35),
    "resnet18": (14.3, 10.83),
    "resnet152": (67.2, 40.80),
    "mobilenetv3-small": (2.9, 4.93),
}


def method(*settings):
    return build_method(compose_inspection(settings).method)


@pytest.mark.parametrize("encoder", TABLE_1)
def test_table_1(encoder):
    network = method(f"encoder={encoder}", "encoder.source=smp").build(pretrained=False)
    cost = counted_cost(network, (512, 256))
    assert round(cost["parameters"] / 1e6, 1) == TABLE_1[encoder][0]
    # Half of the last digit, and a hair: MobileNet's 4.9249 is printed as 4.93, by way of 4.925.
    assert cost["gmacs"] == pytest.approx(TABLE_1[encoder][1], abs=0.0052)


@pytest.mark.parametrize(
    "setting", [f"encoder={name}" for name in ENCODERS] + [f"decoder={name}" for name in DECODERS]
)
def test_every_architecture_maps_an_image_to_logits_and_learns(setting):
    network = method(setting).build(pretrained=False)
    use_fast_kernels(network)
    logits = network(torch.randn(2, 3, 64, 64))
    assert logits.shape == (2, 1, 64, 64)
    logits.mean().backward()
    assert next(network.encoder.parameters()).grad.abs().sum() > 0


def test_fused_attention_costs_what_its_matrix_products_do():
    network = method("encoder=pvt-v2-b0").build(pretrained=False)
    attention = [module for module in network.modules() if getattr(module, "fused_attn", False)]
    fused = counted_cost(network, (128, 64))["gmacs"]
    for module in attention:
        module.fused_attn = False
    assert attention
    assert fused == counted_cost(network, (128, 64))["gmacs"]


@pytest.mark.parametrize(("experiment", "most"), [("tiny", 1), ("best", 5.82)])  # the paper's B0
def test_an_experiment_keeps_within_its_gmacs(experiment, most):
    own = method(f"experiment={experiment}")
    assert not own.refine.mirror
    assert own.cost()["gmacs"] <= most


def test_deeplab_trains_when_one_sample_is_left_over(small_set):
    settings = ["recipe=fast", "decoder=deeplabv3plus", "batch_size=7"]  # of 8 training cases
    (fold,) = train(small_set, "runs", *MOBILENET, *settings)
    assert result(fold)["name"] == "deeplabv3plus-mobilenetv3-small"


def test_cost_needs_no_download(tmp_path, monkeypatch):
    monkeypatch.setattr(encoders.Encoder, "weights_file", None)
    run("cost", "encoder=mobilenetv3-small", "output=cost.json")
    cost = json.loads((tmp_path / "cost.json").read_text())
    assert (round(cost["parameters"] / 1e6, 2), round(cost["gmacs"], 3)) == (2.88, 4.925)
    assert cost["decoder_gmacs"] / cost["gmacs"] == pytest.approx(0.98, abs=0.005)
    assert "aten::hardswish_" in cost["skipped_operators"]


def test_peak_memory_by_hand():
    class Doubling(torch.nn.Linear):
        def forward(self, image):
            return image.float() * 2  # two float32 copies are alive at once

    assert measured_cost(Doubling(9, 100), (100, 50))["peak_memory_mb"] == (4000 + 2 * 20_000) / 1e6


def test_pretrained_means_the_published_weights():
    unet = method("encoder=resnet18")
    published = load_file(unet.encoder.weights_file())
    assert torch.equal(unet.build(True).encoder.model.conv1.weight, published["conv1.weight"])


def test_smps_encoder_takes_weights_in_torchvisions_form(tmp_path, monkeypatch):
    published = torchvision.models.resnet18().state_dict()
    save_file(published, tmp_path / "model.safetensors")
    monkeypatch.setattr(encoders, "try_to_load_from_cache", lambda *_, **__: "model.safetensors")
    network = method("encoder=resnet18", "encoder.source=smp").build(pretrained=True)
    assert torch.equal(network.encoder.conv1.weight, published["conv1.weight"])


def test_missing_weights_say_how_to_stage_them(refused, small_set, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "dentseg stage encoder=resnet18" in refused(
        "train", f"data.root={small_set}", "encoder=resnet18"
    )
    assert not finished("runs")


def test_staged_weights_need_no_network(small_set, monkeypatch):
    run("stage", "encoder=resnet18")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    settings = ["encoder=resnet18", "encoder.pretrained=true", "trainer.max_steps=1"]
    assert train(small_set, "runs", *SMALL_RECIPE, SMALL_DECODER, *settings)


@pytest.mark.parametrize(
    ("build", "size"),
    [
        (lambda: timm.create_model("efficientnet_b0", num_classes=3), (70, 97)),
        (lambda: method("encoder=resnet18", "decoder=unet-slim").build(False), (64, 72)),
        (lambda: method("encoder=pvt-v2-b0", "decoder=unet-half").build(False).eval(), (64, 96)),
    ],
    ids=["depthwise", "decoder", "decoder with an empty skip"],
)
def test_the_fast_kernels_give_pytorchs_gradients(build, size):
    torch.manual_seed(0)
    plain = build().double()
    fast, image = copy.deepcopy(plain), torch.randn(2, 3, *size).double()
    use_fast_kernels(fast)
    for network in (plain, fast):
        network(image).square().sum().backward()
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize("size", [(32, 16), (23, 26), (1, 513)])
def test_winograds_convolution_is_pytorchs_at_any_size(size):
    torch.manual_seed(0)
    plain, results = torch.nn.Conv2d(64, 80, 3, padding=1), []
    fast, image = copy.deepcopy(plain), torch.randn(2, 64, *size, requires_grad=True)
    use_fast_kernels(fast)
    for layer in (plain.double(), fast):
        output = layer(image.to(layer.weight.dtype))
        gradients = torch.autograd.grad(output.sin().sum(), [image, *layer.parameters()])
        results.append([output, *gradients])
    assert not torch.equal(output, torch.conv2d(image, fast.weight, fast.bias, padding=1))
    for exact, ours in zip(*results, strict=True):
        assert (ours - exact).abs().max() < 1e-4 * exact.abs().max()


@pytest.mark.parametrize(
    ("bf16", "most", "fused"), [(True, 3600, False), (True, 3599, True), (False, 3600, True)]
)
def test_attention_is_unfused_only_in_bf16_and_where_it_fits(monkeypatch, bf16, most, fused):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(cpu_kernels, "MOST_ATTENTION_WEIGHTS", most)
    torch.manual_seed(0)
    layer, tokens = timm.layers.Attention(16, num_heads=2), torch.randn(2, 30, 16)
    exact = layer(tokens)
    use_fast_kernels(layer)
    with torch.autocast("cpu", enabled=bf16), torch.profiler.profile() as profile:
        output = layer(tokens)
    assert any("scaled_dot_product" in event.name for event in profile.events()) == fused
    torch.testing.assert_close(output.float(), exact, atol=0.01, rtol=0)
    assert layer.fused_attn


def test_the_loss_by_hand_and_in_float32():
    logits, coverage = torch.zeros(1, 1, 2, 2).bfloat16(), torch.tensor([[[[255, 200], [90, 0]]]])
    loss = BceDice()(logits, coverage)
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(np.log(2) + 1 - (2 * 1 + 1) / (2 + 2 + 1))


def samples(views):
    image, mask = picture(size=(64, 64))
    pair = [Pixels.of(image)], [Pixels.of(mask)]
    return AugmentedDataset(*pair, (64, 64), View.all_of(views, TEETH), seed=0), image, mask


def test_the_papers_epoch_is_each_image_as_is_mirrored_and_upside_down():
    dataset, image, mask = samples(method().views)
    assert len(dataset) == 3
    for position, flip in enumerate([np.asarray, np.fliplr, np.flipud]):
        assert np.array_equal(dataset[0, position][0][0], flip(image))
        assert np.array_equal(dataset[0, position][1][0] > 127, flip(mask))


def test_augmentation_changes_with_the_epoch_and_not_with_the_workers():
    dataset, _, _ = samples({"turned": [{"name": "Rotate", "p": 1.0}]})
    (batch,) = RadiographDataModule(dataset, None, batch_size=1, workers=1).train_dataloader()
    assert np.array_equal(batch.images[0], dataset[0, 0][0])
    assert not np.array_equal(batch.images[0], dataset[1, 0][0])


def test_a_seed_repeats_exactly(small_set):
    first, other = train(small_set, "a", "-m", *SMALL_NETWORK, "seed=0,1")
    (again,) = train(small_set, "b", *SMALL_NETWORK)
    weights = [(fold / "model/weights.safetensors").read_bytes() for fold in (first, again, other)]
    assert weights[0] == weights[1] != weights[2]


def test_a_unet_learns_and_leaves_a_whole_record(unet):
    fold = unet / "seed-0/fold-0"
    metrics, cases = result(fold)["metrics"], table(fold / "cases.csv")
    tp, fp, fn = cases[["tp", "fp", "fn"]].sum()
    assert metrics["dice_pooled"] == pytest.approx(2 * tp / (2 * tp + fp + fn))
    assert min(metrics["dice_pooled"], metrics["dice_pooled_resized"]) > 0.5
    assert cases[["tp", "fp", "fn", "tn"]].sum(axis=1).tolist() == [
        (150 + int(c) % 3) * 70 for c in cases.case
    ]
    assert table(fold / "history.csv").epoch.tolist() == [1, 2, 3, 4, 5]
    assert "Epoch 5/5" in (fold / "train.log").read_text()
    assert list(fold.glob("tensorboard/events*"))
    assert not (fold / "checkpoint.ckpt").exists()


@pytest.mark.parametrize(("capability", "precision"), [((9, 0), "bf16"), ((7, 5), "fp16")])
def test_precision_follows_the_gpu(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.pick_precision("auto", torch.device("cuda")) == precision
