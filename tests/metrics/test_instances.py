"""The scores of numbering, against pycocotools, torchmetrics and hand calculations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchmetrics.detection import MeanAveragePrecision, PanopticQuality

from dentseg.data.formats.instance_file import instances_bytes, instances_from
from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.metrics.instances import average_precisions
from dentseg.tasks.numbering_scores import DETECTIONS, mouth_scores, numbering_measures

SIZE = (120, 40)
LABELS = ["11", "12", "21", "55", "filling"]


def block(label, left, width, top=0, height=10, score=1.0):
    return Instance(label, (left, top, width, height), np.ones((height, width), bool), score)


def whole(item):
    return Mouth(SIZE, [item]).mask()


def measured(pairs, findings=()):
    cases = pd.DataFrame([mouth_scores(*pair, findings) for pair in pairs])
    return {measure.name: measure.of(cases) for measure in numbering_measures(findings)}


def random_pair(rng, labels, spill):
    """Ragged teeth in eight slots. With `spill` they overlap, and some are found twice."""

    def tooth(label, slot):
        left, top = rng.integers(3, size=2).tolist()
        mask = rng.random((24, 12 + spill)) > 0.04
        return Instance(label, (14 * slot + left, top, 12 + spill, 24), mask, rng.random())

    true = [(rng.choice(labels), slot) for slot in range(8) if rng.random() > 0.2]
    found = [(rng.choice(labels) if rng.random() < 0.2 else n, slot) for n, slot in true[1:]]
    found += found[: 2 * bool(spill)] + [(labels[0], 7)] * (true[-1][1] < 7)
    return [Mouth(SIZE, [tooth(str(n), slot) for n, slot in items]) for items in (true, found)]


def coco(mouths):
    items = [(image, item) for image, mouth in enumerate(mouths) for item in mouth.items]
    file = COCO()
    file.dataset = {
        "images": [{"id": i, "width": SIZE[0], "height": SIZE[1]} for i in range(len(mouths))],
        "categories": [{"id": i} for i in range(len(LABELS))],
        "annotations": [
            {"id": n, "image_id": image, "category_id": LABELS.index(item.label), "iscrowd": 0}
            | {"area": item.area, "score": item.score}
            | {"segmentation": rle.encode(np.asfortranarray(whole(item)))}
            for n, (image, item) in enumerate(items, 1)
        ],
    }
    file.createIndex()
    return file


@pytest.mark.parametrize("seed", range(4))
def test_pooled_ap_is_pycocotools(seed):
    rng = np.random.default_rng(seed)
    pairs = [random_pair(rng, LABELS, spill=4) for _ in range(6)]
    pairs += [(pairs[0][0], Mouth(SIZE, [])), (Mouth(SIZE, []), pairs[0][1])]
    reference = COCOeval(*map(coco, zip(*pairs, strict=True)), "segm")
    for step in (reference.evaluate, reference.accumulate, reference.summarize):
        step()
    found = (one for pair in pairs for one in mouth_scores(*pair, ["filling"])[DETECTIONS])
    ours = np.array(list(average_precisions(found).values()))
    assert 0.05 < ours.mean() < 0.9
    assert [ours.mean(), ours[:, 0].mean()] == pytest.approx(reference.stats[:2], abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_an_images_ap_is_torchmetrics(seed):
    def tensors(mouth):
        return {
            "masks": torch.tensor(np.array([whole(item) for item in mouth.items])),
            "labels": torch.tensor([LABELS.index(item.label) for item in mouth.items]),
            "scores": torch.tensor([item.score for item in mouth.items]),
        }

    truth, found = random_pair(np.random.default_rng(seed), LABELS, spill=4)
    reference = MeanAveragePrecision(iou_type="segm")([tensors(found)], [tensors(truth)])
    assert mouth_scores(truth, found, [])["mask_ap"] == pytest.approx(
        reference["map"].item(), abs=1e-3
    )


def test_panoptic_quality_is_torchmetrics():
    def panoptic(mouths):
        return torch.tensor(
            np.array([np.dstack([m.numbers(), m.tooth_map()]) for m in mouths], int)
        )

    rng = np.random.default_rng(0)
    pairs = [random_pair(rng, LABELS[:4], spill=0) for _ in range(6)]
    truth, found = map(panoptic, zip(*pairs, strict=True))
    # The background is stuff, and comes last; as void, it would excuse false teeth.
    by_class = PanopticQuality({11, 12, 21, 55}, {0}, return_per_class=True)(found, truth)
    assert measured(pairs)["panoptic_quality"] == pytest.approx(by_class[0, :4].mean().item())


def test_by_hand():
    truth = [block("11", 0, 10), block("12", 20, 10), block("13", 40, 10), block("13", 60, 10)]
    # Right at IoU 0.8; misnumbered; right; at IoU 0.5 exactly, which is not above it.
    found = [block("11", 0, 8), block("14", 20, 10), block("13", 40, 10), block("15", 60, 5)]
    pair, toothless = (Mouth(SIZE, truth), Mouth(SIZE, found)), (Mouth(SIZE, []),) * 2
    scores = measured([pair, toothless])
    assert scores["numbered_f1"] == 2 * 2 / (4 + 4)
    assert scores["detection_f1"] == 2 * 3 / (4 + 4)
    assert scores["tooth_dice"] == pytest.approx((16 / 18 + 0 + 1 + 0) / 4)
    assert scores["panoptic_quality"] == pytest.approx((0.8 + 0 + 1 / 1.5 + 0 + 0) / 5)
    assert scores["mouths_right"] == 0.5
    assert mouth_scores(*pair, [])["confused"] == "12>14"
    assert mouth_scores(toothless[0], pair[1], [])["fp"] == 4


def test_a_finding_is_right_only_on_the_right_tooth():
    teeth = [block(number, 20 * i, 18, height=36) for i, number in enumerate(("46", "45", "44"))]
    truth = Mouth(SIZE, [*teeth, block("filling", 4, 8), block("filling", 24, 8)])
    found = Mouth(SIZE, [*teeth, block("filling", 8, 3), block("filling", 44, 8), block("x", 4, 8)])
    scores = measured([(truth, found)], ["filling", "x"])
    assert (scores["precision_on_filling"], scores["recall_on_filling"]) == (0.5, 0.5)
    assert scores["precision_on_x"] == 0
    renumbered = Mouth(SIZE, [replace(teeth[0], label="47"), *truth.items[1:]])
    assert measured([(truth, renumbered)], ["filling"])["recall_on_filling"] == 0.5


@given(st.integers(0, 1000))
def test_ious_are_those_of_whole_masks_and_survive_storing_and_turning(seed):
    truth, found = random_pair(np.random.default_rng(seed), LABELS, spill=5)
    expected = [
        [(a & b).sum() / (a | b).sum() for b in map(whole, found.items)]
        for a in map(whole, truth.items)
    ]
    stored = instances_from(instances_bytes(found), Mouth)
    assert stored.digest() == found.digest()
    assert [item.score for item in stored.items] == [item.score for item in found.items]
    assert truth.turned((0, 1)).ious(stored.turned((0, 1))) == pytest.approx(np.array(expected))
    assert np.array_equal(truth.turned((0, 1)).mask(), truth.mask()[::-1, ::-1])
