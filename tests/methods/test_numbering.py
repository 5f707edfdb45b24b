"""From truth to targets, and from maps back to teeth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import open_set
from hypothesis import given
from hypothesis import strategies as st
from numbered import SIZE, write_numbered

from dentseg.data.teeth.chart import chart_rows
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS, place
from dentseg.errors import UserError
from dentseg.methods.networks.losses import BceDice
from dentseg.methods.networks.numbering.heads import Heads
from dentseg.methods.networks.numbering.loss import NumberingLoss
from dentseg.methods.networks.numbering.targets import as_layers
from dentseg.methods.networks.numbering.views import NumberedView
from dentseg.methods.numbering.decoding import decode
from dentseg.methods.numbering.maps import ToothMaps, pixel_centres
from dentseg.tasks.numbering_scores import mouth_scores

WHOLE = slice(0, SIZE[1]), slice(0, SIZE[0])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return open_set(write_numbered(tmp_path_factory.mktemp("numbered")), "numbering")


def perfect_logits(layers, heads):
    """What a faultless network would give for these target layers."""
    owners, numbers = layers[-2:].astype(int)
    grid, offsets = pixel_centres(layers.shape[:0:-1]), np.zeros((2, *owners.shape))
    for owner in np.unique(owners):
        own = grid[:, owners == owner]
        offsets[:, owners == owner] = own.mean(1, keepdims=True) - own
    factors = zip(heads.factors.numpy(), heads.choices, strict=True)
    choices = [20 * (f[numbers - 1] == np.arange(count)[:, None, None]) for f, count in factors]
    parts = [(layers[:-2] - 127.5) / 10, *choices, *[offsets] * heads.instances]
    return torch.tensor(np.concatenate(parts), dtype=torch.float32)[None]


def perfect_maps(mouth, labels, window=WHOLE, instances=True):
    heads, layers = Heads(1, instances), as_layers(mouth, labels).read()[:, *window]
    values = heads(perfect_logits(layers, heads))[0].numpy()
    return ToothMaps(values, window, SIZE, labels, frozenset(labels.names))


@pytest.mark.parametrize("instances", [True, False])
def test_perfect_maps_give_the_truth_back(instances, data):
    for truth in data.mouths.values():  # the last has primary teeth
        found = decode(perfect_maps(truth, data.label_set, instances=instances))
        row = mouth_scores(truth, found, ["filling"])
        assert (row["right"], row["fp_on_filling"], row["fn_on_filling"]) == (1, 0, 0)
        assert row["dice_sum"] / row["teeth"] > 0.97


def test_the_loss_is_least_for_the_truth_and_finite_without_teeth(data):
    heads, layers = Heads(1, True), as_layers(data.mouths["0"], data.label_set).read()
    loss, target = NumberingLoss(heads, BceDice()), torch.tensor(layers)[None]
    logits = perfect_logits(layers, heads)
    least = loss(logits, target)
    assert least < 0.15
    for channels in (slice(0, 1), slice(1, 2), slice(2, 6), slice(6, 19), slice(19, 21)):
        spoilt = logits.clone()
        spoilt[:, channels] = 0
        assert loss(spoilt, target) > least + 0.1
    logits.requires_grad_()
    loss(logits, 0 * target).backward()
    assert logits.grad.isfinite().all()


def test_maps_mirror_and_average_across_windows(data):
    truth, labels = data.mouths["0"], data.label_set
    wide, tight = (perfect_maps(truth, labels, w) for w in (WHOLE, np.s_[30:140, 40:290]))
    assert mouth_scores(truth.mirrored(labels), decode(tight.mirrored()), [])["right"]
    enlarged = replace(tight, values=tight.values.repeat(2, 1).repeat(2, 2))
    smaller = torch.nn.functional.interpolate(torch.tensor(enlarged.values)[None], SIZE[::-1])
    both = ToothMaps.average([wide, replace(tight, values=smaller[0].numpy())])
    row = mouth_scores(truth, decode(both), [])
    assert row["right"]
    assert row["dice_sum"] / row["teeth"] > 0.93


def test_a_number_is_given_once_and_only_if_it_was_learnt(data):
    truth = data.mouths["0"]
    maps = perfect_maps(truth, data.label_set)
    first, second = (NUMBERS.index(tooth.label) for tooth in truth.teeth[:2])
    maps.values[first] += 0.7 * maps.values[second]  # the second tooth now prefers the first's
    maps.values[second] *= 0.3
    assert mouth_scores(truth, decode(maps), [])["right"]
    unlearnt = {truth.teeth[5].label, "filling"}
    found = decode(replace(maps, known=maps.known - unlearnt))
    assert {item.label for item in found.items} == {item.label for item in truth.items} - unlearnt


@given(st.integers(0, 1000), st.sampled_from([-9.0, 0.0, 9.0]))
def test_any_maps_give_distinct_numbers_inside_the_image(data, seed, bias):
    logits = np.random.default_rng(seed).normal(0, 3, (1, 21, 6, 12)).astype(np.float32)
    logits[:, :2] += bias
    values = Heads(1, True)(torch.tensor(logits))[0].numpy()
    labels = data.label_set
    mouth = decode(ToothMaps(values, np.s_[9:90, 7:200], SIZE, labels, frozenset(labels.names)))
    assert len({tooth.label for tooth in mouth.teeth}) == len(mouth.teeth)
    assert all(item.area and 0 <= item.score <= 1 for item in mouth.items)
    assert mouth.mask()[9:90, 7:200].sum() == mouth.mask().sum()
    assert len(chart_rows(mouth, None, {})) >= 32


def test_augmentation_keeps_the_numbers_true(data):
    steps = [{"name": "HorizontalFlip", "p": 0.5}, {"name": "RandomGamma", "p": 0.5}]
    steps.append({"name": "Affine", "rotate": [-8, 8], "mask_interpolation": 1, "p": 0.7})
    (view,) = NumberedView.all_of({"varied": steps}, data.label_set)
    layers, flips = as_layers(data.mouths["0"], data.label_set).read(), set()
    for seed in range(12):
        image, moved = view(layers[1], layers, seed)
        flips.add(view.mirrored)
        assert set(np.unique(moved[-2])) == set(np.unique(layers[-2]))  # no id was blended
        assert (moved[-1][moved[1] > 127] > 0).all()
        assert (image[0][moved[1] == 255] > 200).all()
        for index in np.unique(moved[-1])[1:]:
            if abs(side := place(NUMBERS[index - 1])) > 2:
                assert np.sign(np.nonzero(moved[-1] == index)[1].mean() - 160) == np.sign(side)
    assert flips == {True, False}


@pytest.mark.parametrize(
    "step",
    [
        {"name": "VerticalFlip", "p": 0.01},
        {"name": "Rotate", "limit": [170, 190]},
        {"name": "Affine", "rotate": [-180, 180]},
        {"name": "RandomGridShuffle"},
        {"name": "D4"},
    ],
)
def test_a_view_that_turns_the_mouth_over_is_refused(step, data):
    with pytest.raises(UserError, match=r"views\.mine"):
        NumberedView.all_of({"mine": [step]}, data.label_set)


def test_a_charts_rows(data):
    tooth = replace(data.mouths["0"].teeth[0], box=(5, 5, 8, 30), mask=np.ones((30, 8), bool))
    mouth = Mouth(SIZE, [replace(tooth, label="36", score=0.9)])
    rows = {row["tooth"]: row for row in chart_rows(mouth, (0.5, 0.25), {"46": 0.25})}
    assert list(rows) == [f"{quadrant}{n}" for quadrant in "1234" for n in range(1, 9)]
    assert list(rows["36"].values()) == ["36", "present", 0.9, "", 15.0, 2.0, 30.0, "mm"]
    assert (rows["46"]["status"], rows["46"]["confidence"]) == ("missing", 0.75)
    assert len(chart_rows(data.mouths["3"], None, {})) == 52
