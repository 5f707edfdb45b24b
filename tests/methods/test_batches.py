"""Batched inference gives what one-by-one inference gives, with a batch size forced on the CPU."""

import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import picture, read_mask, run, save, table, train
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import dentseg
from dentseg.cli.config.expand import compose_inspection
from dentseg.data.cases import Pixels
from dentseg.data.targets import TEETH, LabelSet, mirror
from dentseg.data.teeth.notation import NUMBERS
from dentseg.errors import UserError
from dentseg.inference import pipeline
from dentseg.inference.folders import predict_folder
from dentseg.inference.predictor import Predictor
from dentseg.methods import Segmentation, Segmenter
from dentseg.methods.bundled import BundledClassifier
from dentseg.methods.networks import inference
from dentseg.methods.networks.models.wrappers import GreyInput
from dentseg.methods.numbering.prediction import Numbering
from dentseg.methods.parent import UntouchedParent
from dentseg.methods.storage import build_method
from dentseg.methods.zoom import Box, Zoom
from dentseg.tasks.registry import build_task
from dentseg.writers import OutputOptions

BATCH_SIZE = 3
NETWORK = ["encoder.name=small", "encoder.timm=test_efficientnet", "encoder.pretrained=false"]
NETWORK += ["width=128", "height=64"]
REGIONS = LabelSet(("left", "jaw", "right"), True, {"left": "right", "right": "left"})
OTHER_SIDE = dict(zip("12345678", "21436587", strict=True))
TOOTH_LABELS = LabelSet(tuple(NUMBERS), True, {n: OTHER_SIDE[n[0]] + n[1] for n in NUMBERS})
CLASSES = LabelSet(tuple("01234"))
TRANSFER = ["task=restorations", "method=transfer"]
CONFIGURATIONS = {
    "teeth": (NETWORK, TEETH),
    "zoom": ([*NETWORK, "refine.zoom=true"], TEETH),
    "mirror": ([*NETWORK, "refine.mirror=true"], TEETH),
    "regions": ([*NETWORK, "refine.zoom=true", "refine.mirror=true"], REGIONS),
    "numbering": (["task=numbering", *NETWORK, "refine.mirror=true"], TOOTH_LABELS),
    "cnn": (["task=restorations", "method=cnn", "width=64", "height=32"], CLASSES),
    "transfer": ([*TRANSFER, *NETWORK], CLASSES),
    "transformer": ([*TRANSFER, *NETWORK, "encoder.timm=test_vit"], CLASSES),
}


@pytest.fixture(autouse=True)
def force_batches(monkeypatch):
    monkeypatch.setattr(inference, "choose_batch_size", lambda *_: BATCH_SIZE)
    monkeypatch.setattr("dentseg.parallel.cores", lambda: 2)
    monkeypatch.setattr(pipeline, "cores", lambda: 2)


@pytest.fixture(scope="module")
def images():
    """Five sizes, so the last batch is partial. One is stored mirrored."""
    images = [Pixels.of(picture(i, (150 + 9 * i, 70 + i))[0], str(i)) for i in range(5)]
    return [replace(images[0], flipped=(1,), spacing=(0.1, 0.2)), *images[1:]]


def build_untrained(name, seed=0):
    """Build a method with random weights, and BatchNorm statistics that let the image through."""
    overrides, labels = CONFIGURATIONS[name]
    method = build_method(compose_inspection(overrides).method, labels)
    torch.manual_seed(seed)
    network = GreyInput(method.build(pretrained=False))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    if hasattr(network.body, "segmentation_head"):
        torch.nn.init.zeros_(network.body.segmentation_head[0].bias)
    if name == "cnn":  # it has no normalization layers
        torch.nn.init.normal_(network.body[-1].weight)
    with torch.no_grad():
        network(torch.tensor(np.stack([picture(i, method.recipe.size)[0][None] for i in (0, 1)])))
    method._restore(network.state_dict(), "cpu")
    method.known = frozenset(labels.names)
    if len(method.input_sizes) > 1:
        method.zoom = Zoom(method.recipe.size, Box(0.3, 0.4, 0.7, 0.6))
    return method


def record_batch_sizes(method):
    batch_sizes = []
    method.network.body.register_forward_pre_hook(lambda _, args: batch_sizes.append(len(args[0])))
    return batch_sizes


def assert_same_predictions(actual, expected):
    assert not np.allclose(expected[0].as_array(), expected[1].as_array(), rtol=0, atol=2e-4)
    for batched, single in zip(actual, expected, strict=True):
        np.testing.assert_allclose(batched.as_array(), single.as_array(), atol=1e-4)
        assert batched.status == single.status
        if isinstance(single, Segmentation | Numbering):
            assert batched.window == single.window
            assert np.mean(batched.mask != single.mask) < 1e-3  # rounding at the threshold
        else:
            np.testing.assert_allclose(batched.activation_map, single.activation_map, atol=1e-3)
        if isinstance(single, Numbering):
            assert (batched.flipped, batched.spacing) == (single.flipped, single.spacing)


class HostTensorGuard(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta or tensor.ndim == 0 for tensor in tensors), func
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_batch_matches_single_images(name, images):
    method = build_untrained(name)
    expected = [method.predict(image) for image in images]
    batch_sizes = []
    method.runner.module.register_forward_pre_hook(lambda _, args: batch_sizes.append(len(args[0])))
    assert_same_predictions(method.predict_batch(images), expected)
    assert set(batch_sizes) == {BATCH_SIZE, 2}


@pytest.mark.parametrize("name", ["regions", "numbering", "cnn", "transfer"])
def test_forward_needs_no_host_data(name):
    method = build_untrained(name)
    runner = method.build_runner(method.network.to("meta"))
    batch = torch.zeros(2, 1, *method.recipe.size[::-1], dtype=torch.uint8, device="meta")
    with torch.no_grad(), HostTensorGuard():
        outputs = runner.forward(batch)
    assert all(output.is_meta and len(output) == 2 for output in outputs)


def test_padding_limits_shapes_and_keeps_results(images):
    method = build_untrained("teeth")
    method.runner.pads_batches = True
    batch_sizes = record_batch_sizes(method)
    expected = [method.predict(image) for image in images]
    assert_same_predictions(method.predict_batch(images), expected)
    assert batch_sizes == [1] * len(images) + [BATCH_SIZE] * 2


def test_mirror_averaging_swaps_sided_classes():
    runner = build_untrained("regions").runner
    image = picture(0, (128, 64))[0]
    plain, mirrored = runner([image, image[:, ::-1]])
    np.testing.assert_allclose(mirror(mirrored, REGIONS), plain, atol=1e-4)


@pytest.mark.parametrize("name", ["regions", "numbering"])
def test_mirrored_ensemble_matches_single_images(name, images):
    images = images[:2]
    task = build_task({"kind": name})
    predictor = Predictor([build_untrained(name, seed) for seed in (0, 1)], task)
    expected = [predictor.predict_pixels(image, mirror=True) for image in images]
    batch_sizes = record_batch_sizes(predictor.members[1])
    assert_same_predictions(predictor.predict_batch(images, mirror=True), expected)
    assert set(batch_sizes) == {len(images)}


@pytest.mark.parametrize(("name", "hook"), [("teeth", "predict"), ("numbering", "number")])
@pytest.mark.parametrize("as_mixin", [False, True])
def test_overridden_hook_is_not_bypassed(name, hook, as_mixin, images):
    method = build_untrained(name)
    base = type(method)
    namespace = {hook: lambda self, image: getattr(base, hook)(self, image).emptied()}
    state = vars(method)

    def instantiate_subclass(bases, namespace):
        instance = object.__new__(type("Custom", bases, namespace))
        vars(instance).update(state)
        return instance

    assert instantiate_subclass((base,), {}).get_batch_size() > 1
    if as_mixin:
        method = instantiate_subclass((type("Mixin", (), namespace), base), {})
    else:
        method = instantiate_subclass((base,), namespace)
    assert method.get_batch_size() == 1
    assert all(
        getattr(prediction, "probability", None) is getattr(prediction, "maps", None) is None
        for prediction in method.predict_batch(images[:2])
    )


class ThresholdSegmenter(Segmenter):
    inference_batch_size = BATCH_SIZE

    def predict(self, image):
        if image.size == (33, 33):
            raise UserError("This image is 33×33.")
        return Segmentation(image.read() > 128)

    def predict_batch(self, images):
        assert threading.current_thread() is threading.main_thread()
        return super().predict_batch(images)


def test_bad_files_are_skipped_and_order_is_kept(images, capsys):
    for image in images:
        save(Path(f"in/{image.name}.png"), image.read())
    Path("in/1-broken.png").write_text("not an image")
    save(Path("in/3-refused.png"), np.zeros((33, 33), np.uint8))
    predictor = Predictor([ThresholdSegmenter()], build_task({"kind": "teeth"}))
    assert predict_folder(predictor, Path("in"), Path("out"), OutputOptions(), check=False) == 2
    output = capsys.readouterr().out
    assert "1-broken.png is not an image" in output
    assert "33×33" in output
    assert list(table("out/predictions.csv").case) == [image.name for image in images]
    for image in images:
        assert np.array_equal(read_mask(f"out/masks/{image.name}.png"), image.read() > 128)


def test_wrong_prediction_count_is_an_error(images):
    method = ThresholdSegmenter()
    method.predict_batch = lambda images: []
    with pytest.raises(UserError, match="returned 0 for 5 images"):
        Predictor([method], build_task({"kind": "teeth"})).predict_batch(images)


@pytest.mark.parametrize(("batch_size", "parallel"), [(8, False), (1, False), (1, True)])
def test_pipeline_holds_few_oversized_images(batch_size, parallel):
    started = []
    items = [(pipeline.MAX_STAGE_BYTES, index) for index in range(30)]
    results = pipeline.Pipeline(batch_size, parallel, 1).run(
        items, lambda index: started.append(index) or index, list, int
    )
    for expected, index in enumerate(results):
        assert index == expected
        assert len(started) - index <= 3
    assert len(started) == len(items)


def test_batched_fold_times_a_sample_and_reports_its_mean(small_set, monkeypatch):
    monkeypatch.setattr("dentseg.benchmark.scoring.TIMED_CASE_COUNT", 2)
    (fold,) = train(small_set, "runs", *NETWORK, "device=cpu", "epochs=1", "folds=2", "fold=0")
    cases = table(fold / "cases.csv")
    assert list(cases.seconds > 0) == [True, False, True, False, False]
    run("evaluate", "runs=runs", "radiographs=false")
    (summary,) = Path().rglob("summary.csv")
    assert table(summary).seconds_per_image[0] == pytest.approx(cases.seconds.mean(), abs=1e-4)
    model = dentseg.load(fold, "cpu")
    for case in cases.case:
        single = model.predict(small_set / f"images/{case}.png", check=False)
        assert np.mean(single.mask != read_mask(fold / f"masks/{case}.png")) < 1e-3

    parent = UntouchedParent(init="parent")
    shutil.copytree(fold / "model", "stored/parent")
    parent.load(Path("stored"), "cpu")
    batch_sizes = record_batch_sizes(parent.model)
    parent.predict_batch([Pixels.of(picture(seed)[0]) for seed in range(BATCH_SIZE)])
    assert batch_sizes == [BATCH_SIZE]
    assert parent.get_batch_size() > 1


@pytest.mark.parametrize("location", ["data.bin", "../data.bin", "../../data.bin", "absolute"])
@pytest.mark.parametrize("as_node", [False, True])
def test_bundle_cannot_read_external_data(location, as_node, tmp_path):
    values = np.tile(np.float32([0.25, 0.75]), (64, 1))
    Path("bundle").mkdir()
    for path in ("data.bin", "bundle/data.bin"):
        Path(path).write_bytes(values.tobytes())

    def load_bundle(tensor):
        nodes = [onnx.helper.make_node("Constant", [], ["values"], value=tensor)] if as_node else []
        # The output depends on the input, since constant folding fails on external data by itself.
        nodes += [
            onnx.helper.make_node("Cast", ["image"], ["cast"], to=onnx.TensorProto.FLOAT),
            onnx.helper.make_node("Flatten", ["cast"], ["flat"]),
            onnx.helper.make_node("MatMul", ["flat", "values"], ["probability"]),
        ]
        graph = onnx.helper.make_graph(
            nodes,
            "graph",
            [onnx.helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, 1, 8, 8])],
            [onnx.helper.make_tensor_value_info("probability", onnx.TensorProto.FLOAT, [1, 2])],
            [] if as_node else [tensor],
        )
        opsets = [onnx.helper.make_opsetid("", 18)]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
        Path("bundle/model.onnx").write_bytes(model.SerializeToString())
        method = BundledClassifier(8, 8, ["a", "b"])
        method.load(Path("bundle"))
        return method

    tensor = onnx.numpy_helper.from_array(values, "values")
    assert load_bundle(tensor).predict(Pixels.of(np.ones((8, 8), np.uint8))).label == "b"
    location = str(tmp_path / "data.bin") if location == "absolute" else location
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        load_bundle(tensor)
