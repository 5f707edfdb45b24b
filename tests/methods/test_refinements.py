import copy

import numpy as np
import pytest
import torch
from helpers import SMALL_DECODER, SMALL_NETWORK, SMALL_RECIPE, picture, result, run, train
from safetensors.torch import load_file
from scipy.ndimage import uniform_filter

import dentseg
from dentseg.cli.config.expand import compose_inspection
from dentseg.methods.networks.losses import BceDice
from dentseg.methods.networks.models.freezing import freeze_first_stages
from dentseg.methods.networks.module import NetworkModule
from dentseg.methods.networks.optimizers import MuonAdamW
from dentseg.methods.storage import build_method


def test_the_soft_loss_is_least_at_the_share_of_tooth():
    coverage = torch.tensor([[[[51, 102], [153, 204]]]], dtype=torch.uint8)
    share = np.array([0.2, 0.4, 0.6, 0.8])
    logits, loss = torch.logit(coverage / 255), BceDice(soft_masks=True)
    entropy = -(share * np.log(share) + (1 - share) * np.log(1 - share)).mean()
    assert loss(logits, coverage).item() == pytest.approx(entropy, abs=1e-6)
    assert all(loss(logits * sharper, coverage) > entropy for sharper in (0.9, 1.1))


def test_edge_weights_against_scipy():
    random = np.random.default_rng(0)
    mask, logits = picture(size=(64, 32))[1].astype(float), random.normal(size=(32, 64))
    total, inside = (uniform_filter(x, 7, mode="constant") for x in (mask, np.ones_like(mask)))
    each = np.logaddexp(0, logits) - mask * logits
    gain = np.average(each, weights=1 + 5 * abs(total / inside - mask)) - each.mean()
    given = torch.tensor(logits)[None, None], torch.tensor(255 * mask)[None, None]
    weighted, plain = (BceDice(edge_weight=extra)(*given).item() for extra in (5, 0))
    assert weighted - plain == pytest.approx(gain, abs=1e-6)


def test_the_stored_weights_are_the_moving_average(small_set, monkeypatch):
    name, seen = "body.segmentation_head.0.weight", []
    step_ends = NetworkModule.on_train_batch_end

    def watching(module, *arguments):
        seen.append(module.network.state_dict()[name].clone())
        step_ends(module, *arguments)

    monkeypatch.setattr(NetworkModule, "on_train_batch_end", watching)
    (fold,) = train(small_set, "runs", *SMALL_NETWORK, "refine.weight_average=0.25")
    expected = seen[0]
    for decay, weight in zip([2 / 12, 3 / 13, 0.25, 0.25, 0.25], seen[1:], strict=True):
        expected = decay * expected + (1 - decay) * weight
    torch.testing.assert_close(load_file(fold / "model/weights.safetensors")[name], expected)


def test_mirroring_is_part_of_the_model_its_cost_and_its_bundle(small_set):
    (plain,) = train(small_set, "a", *SMALL_NETWORK)
    (mirrored,) = train(small_set, "b", *SMALL_NETWORK, "refine.mirror=true")
    assert plain.parts[2] != mirrored.parts[2]
    assert result(mirrored)["cost"]["gmacs"] == 2 * result(plain)["cost"]["gmacs"]
    run("export", f"model={mirrored}", "output=bundle")
    image, _ = picture(40, (64, 64))
    expected = dentseg.load(plain).predict(image, mirror=True).probability
    for model in (mirrored, "bundle"):
        assert dentseg.load(model).predict(image).probability == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (20, 5, 1, 1)])
def test_muon_against_pytorchs_two_optimisers(shape):
    torch.manual_seed(0)
    ours = [torch.randn(shape).to(memory_format=torch.channels_last), torch.randn(7)]
    start, theirs = ours[0].clone(), [ours[0].flatten(1).clone(), ours[1].clone()]
    shared = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = [
        MuonAdamW(ours[:1], ours[1:], **shared),
        torch.optim.Muon(theirs[:1], momentum=0.9, adjust_lr_fn="match_rms_adamw", **shared),
        torch.optim.AdamW(theirs[1:], **shared),
    ]
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn(one.shape)
            other.grad = one.grad.reshape(other.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())  # as a resumed fold does
    # Theirs computes in bf16.
    assert (ours[0].flatten(1) - theirs[0]).norm() < 0.05 * (ours[0] - start).norm()
    torch.testing.assert_close(ours[1], theirs[1])


def test_muon_skips_a_step_that_overflows_in_fp16():
    matrix, other = (torch.nn.Parameter(torch.eye(2)) for _ in range(2))
    optimizer = MuonAdamW([matrix], [other], lr=0.1, fused=True)
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.inf * (matrix + other).sum()).backward()
    scaler.step(optimizer)
    assert torch.equal(matrix, torch.eye(2))


@pytest.mark.parametrize(
    ("encoder", "frozen"),
    [
        ("resnet18", ("conv1", "bn1", "layer1")),
        ("efficientnet-b0", ("conv_stem", "bn1", "blocks.0", "blocks.1")),
        ("pvt-v2-b0", ("patch_embed", "stages_0")),
    ],
)
def test_freezing_keeps_the_first_two_stages_and_no_more(encoder, frozen):
    network = build_method(compose_inspection([f"encoder={encoder}"]).method).build(False)
    before, image = copy.deepcopy(network).eval(), torch.randn(2, 3, 64, 64)
    freeze_first_stages(network.encoder)
    torch.testing.assert_close(network.eval()(image), before(image))
    network.train()(image).sum().backward()
    torch.optim.SGD(network.parameters(), 1, weight_decay=0.5).step()
    now = network.encoder.model.state_dict()
    for name, weight in before.encoder.model.state_dict().items():
        if weight.any():
            assert torch.equal(now[name], weight) == name.startswith(frozen), name


@pytest.mark.parametrize(
    ("settings", "encoder", "head"),
    [
        (["refine.muon=true"], "body.encoder.model.", "body.segmentation_head.0.bias"),
        (["task=restorations", "method=transfer"], "body.", "body.fc.weight"),
    ],
)
def test_max_lr_slows_the_encoder_alone(small_set, monkeypatch, settings, encoder, head):
    before, setup = {}, NetworkModule.setup

    def remembering(module, stage):
        before.update(copy.deepcopy(module.network.state_dict()))
        setup(module, stage)

    monkeypatch.setattr(NetworkModule, "setup", remembering)
    one_step = ["trainer.max_steps=1", "schedule=constant", "weight_decay=0", "precision=fp32"]
    slow = ["encoder=resnet18", "encoder.max_lr=1e-4"]
    (fold,) = train(small_set, "runs", *SMALL_RECIPE, SMALL_DECODER, *one_step, *slow, *settings)
    after = load_file(fold / "model/weights.safetensors")
    # Adam's first step moves a weight by its rate.
    for name, rate in ((f"{encoder}layer3.0.bn2.bias", 1e-4), (head, 3e-3)):
        assert (after[name] - before[name]).abs().max() == pytest.approx(rate, rel=0.01)


def test_max_lr_is_the_childs_own_and_no_callback_lifts_it(unet, refused):
    def named(*settings):
        return compose_inspection(settings).method

    assert named("encoder.max_lr=null") == named()
    assert named(f"init={unet}", "encoder.max_lr=1e-4")["encoder"]["max_lr"] == 1e-4
    swa = ["_target_=pytorch_lightning.callbacks.StochasticWeightAveraging", "swa_lrs=1e-3"]
    settings = [*SMALL_NETWORK, "encoder.max_lr=1e-4", *(f"callbacks.swa.{s}" for s in swa)]
    assert "over encoder.max_lr=0.0001" in refused("train", "data.phantoms=10", *settings)


def test_the_fast_recipe_freezes_what_is_pretrained(small_set, refused):
    settings = ["recipe=fast", "encoder=resnet18", "width=64", "height=64", "epochs=1"]
    swa = ["_target_=pytorch_lightning.callbacks.StochasticWeightAveraging", "swa_lrs=1e-3"]
    (fold,) = train(small_set, "runs", *settings, "epochs=2", *(f"callbacks.swa.{s}" for s in swa))
    stored = load_file(fold / "model/weights.safetensors")
    published = load_file(dentseg.load(fold).members[0].encoder.weights_file())
    for name in ("conv1.weight", "layer1.1.bn2.running_var", "layer2.0.conv1.weight"):
        kept = torch.allclose(stored[f"body.encoder.model.{name}"], published[name])
        assert kept == (not name.startswith("layer2"))
    assert train(small_set, "random", *settings, "encoder.pretrained=false")
    assert "needs encoder.pretrained" in refused("train", *SMALL_NETWORK, "refine.freeze=true")


@pytest.mark.parametrize(
    "setting", ["soft_masks=maybe", "mirror=1", "edge_weight=-1", "weight_average=1"]
)
def test_a_bad_value_is_named(small_set, refused, setting):
    assert f"refine.{setting}" in refused("train", f"data.root={small_set}", f"refine.{setting}")
