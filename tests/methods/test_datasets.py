import pickle
import tracemalloc
from dataclasses import replace

import albumentations
import cv2
import numpy as np
import pytest
from torch.utils.data import DataLoader

from dentseg.data import cache
from dentseg.data.cases import Pixels
from dentseg.data.resize import resize
from dentseg.data.targets import TEETH, LabelSet, pixel_digest
from dentseg.data.teeth.notation import NUMBERS
from dentseg.methods.networks.augmentation import View, build_transform
from dentseg.methods.networks.crop_resize import resize_crop
from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.methods.networks.numbering.views import NumberedView
from dentseg.methods.networks.zoomed import ZoomedDataset, measure_boxes
from dentseg.methods.zoom import Box, Zoom
from dentseg.parallel import START_METHOD

SIZE = (128, 64)
STEPS = [
    {"name": "HorizontalFlip", "p": 0.5},
    {"name": "Affine", "scale": [0.85, 1.1], "rotate": [-5, 5], "mask_interpolation": 1, "p": 0.5},
    {"name": "RandomGamma", "p": 0.5},
    {"name": "GaussNoise", "p": 0.3},
]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DENTSEG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def make_pixels(array):
    return replace(Pixels.of(array), digest=pixel_digest(array, array.shape))


def make_dataset(case_count=3, steps=STEPS):
    generator = np.random.default_rng(0)
    images = generator.integers(256, size=(case_count, 80, 160), dtype=np.uint8)
    masks = np.zeros(images.shape, bool)
    for index, mask in enumerate(masks):
        mask[20 + index % 10 : 60, 30 : 100 + index % 50] = True
    views = View.all_of({"view": steps}, TEETH)
    return AugmentedDataset(
        [*map(make_pixels, images)], [*map(make_pixels, masks)], SIZE, views, seed=0
    )


def make_zoomed_dataset():
    dataset = make_dataset()
    usual_box, mask_boxes = measure_boxes(dataset)
    zoom = Zoom((64, 32), usual_box)
    return ZoomedDataset(**vars(dataset), zoom=zoom, mask_boxes=mask_boxes, varied=True)


def assert_samples_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)


@pytest.mark.parametrize(
    "shape", [(270, 700), (193, 513), (192, 1000), (383, 512), (900, 2000), (384, 1024), (100, 700)]
)
def test_resize_crop_matches_resize_within_rounding(shape):
    crop = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    crop = np.pad(crop, 3)[3:-3, 3:-3]  # not contiguous, like a window of an image
    difference = cv2.absdiff(resize_crop(crop, (512, 192)), resize(crop, (512, 192)))
    assert difference.max() <= 1
    assert difference.mean() < 0.01
    for value in (0, 255):
        expected = np.full((192, 512), value, np.uint8)
        np.testing.assert_array_equal(resize_crop(np.full_like(crop, value), (512, 192)), expected)


def test_view_matches_individually_seeded_transforms():
    view = View("view", STEPS, TEETH)
    image, mask = make_dataset().resized(0)
    for seed in range(20):
        expected = {"image": image, "mask": mask}
        seeds = np.random.SeedSequence(seed).generate_state(len(STEPS)).tolist()
        for step, transform_seed in zip(STEPS, seeds, strict=True):
            expected = albumentations.Compose([build_transform(**step)], seed=transform_seed)(
                **expected
            )
        assert_samples_equal(view(image, mask, seed), [x[None] for x in expected.values()])


@pytest.mark.parametrize(
    "step",
    [
        {"name": "Affine", "scale": [0.8, 1.2], "rotate": [-8, 8], "mask_interpolation": 1},
        {"name": "ElasticTransform", "alpha": 30, "mask_interpolation": 1},
        {"name": "CropNonEmptyMaskIfExists", "height": 40, "width": 60},
        {"name": "PixelDropout", "dropout_prob": 0.2, "mask_drop_value": 0},
    ],
    ids=lambda step: step["name"],
)
def test_ids_stay_aligned_with_coverage_and_are_not_interpolated(step):
    view = NumberedView("view", [step | {"p": 1}], LabelSet((*NUMBERS, "filling")))
    layers = np.zeros((4, 64, 128), np.uint8)
    layers[:, 20:44, 30:60] = np.reshape([0, 255, 7, 3], (4, 1, 1))
    layers[:, 20:44, 60:90] = np.reshape([0, 255, 20, 12], (4, 1, 1))
    layers[0, 25:30, 40:45] = 255
    for seed in range(5):
        _, (_, teeth, instance_ids, numbers) = view(layers[1], layers, seed)
        assert set(zip(instance_ids.flat, numbers.flat, strict=True)) <= {(0, 0), (7, 3), (20, 12)}
        assert teeth.any()
        assert np.mean((teeth > 127) != (instance_ids > 0)) < 0.002


@pytest.mark.parametrize("make", [make_dataset, make_zoomed_dataset])
def test_samples_do_not_depend_on_order_cache_state_or_workers(make):
    dataset = make()
    keys = [(epoch, index) for epoch in range(15) for index in range(len(dataset))]
    expected = {key: dataset[key] for key in reversed(keys)}
    unpickled = pickle.loads(pickle.dumps(dataset))  # as a spawned worker receives it
    loader = DataLoader(
        dataset, None, sampler=keys, num_workers=2, multiprocessing_context=START_METHOD
    )
    for key, sample in zip(keys, loader, strict=True):
        assert_samples_equal(sample, expected[key])
        assert_samples_equal(unpickled[key], expected[key])


def test_each_cache_entry_is_verified_once(monkeypatch):
    dataset = make_dataset()
    expected = list(dataset.all_resized())
    monkeypatch.setattr(cache, "load_entry", lambda path: pytest.fail(f"{path} was verified again"))
    for case, arrays in enumerate(expected):
        for array in dataset.resized(case):
            array[:] = 0  # as pasting teeth does; this must not reach the next read
        assert_samples_equal(dataset.resized(case), arrays)


@pytest.mark.parametrize("damage", ["remove", "truncate", "replace"])
def test_cache_entry_damaged_during_training_is_recomputed(damage, cache_directory):
    dataset = make_dataset(case_count=1)
    expected = dataset.resized(0)
    paths = list(cache_directory.rglob("*.zip"))
    assert len(paths) == 2
    for path in paths:
        content = path.read_bytes()
        if damage == "remove":
            path.unlink()
        elif damage == "truncate":
            path.write_bytes(content[:1000])
        else:
            path.with_suffix(".new").write_bytes(bytes(len(content)))
            path.with_suffix(".new").replace(path)
    assert_samples_equal(dataset.resized(0), expected)


def test_dataset_retains_under_2_kb_per_case():
    """That is 20 MB on 10,000 images, whatever their size. A case's pixels take 16 kB here."""
    case_count = 200
    dataset = make_dataset(case_count, steps=[])
    dataset[0, 0]  # imports and one-time allocations
    tracemalloc.start()
    try:
        for index in range(2 * case_count):
            dataset[divmod(index, case_count)]
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained_bytes < 2000 * case_count


def test_measured_boxes_match_box_usual_and_box_around():
    dataset = make_dataset()
    masks = [mask for _, mask in dataset.all_resized()]
    usual_box, mask_boxes = measure_boxes(dataset)
    assert usual_box == Box.usual(masks)
    expected = [usual_box.around(mask[::4, ::4] > 127) for mask in masks]
    assert [usual_box.expand_to(box) for box in mask_boxes] == expected
