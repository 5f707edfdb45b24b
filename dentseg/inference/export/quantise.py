"""INT8 for a bundle's dense convolutions, kept only where it is faster."""

import logging
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from dentseg.data.formats.picture_masks import read_masks
from dentseg.data.targets import channels
from dentseg.errors import UserError
from dentseg.inference.export.samples import CheckImages
from dentseg.methods.bundled import NETWORK_FILE, BundledSegmenter
from dentseg.methods.networks.onnx_export import write_onnx
from dentseg.methods.storage import load_method
from dentseg.metrics.overlap import COUNTS, overlap_scores, pixel_counts

LEAST_GAIN = 1.1
CALIBRATION_IMAGES = 8


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: list[dict[str, np.ndarray]]) -> None:
        self.inputs = iter(inputs)

    def get_next(self) -> Any:
        return next(self.inputs, None)


def quantise_if_faster(trained: Any, folder: Path, samples: CheckImages) -> str:
    """Calibrates on training cases and measures on scored ones. Returns what it found."""
    exact, path = load_method(folder), folder / NETWORK_FILE
    if not isinstance(exact, BundledSegmenter) or samples.previews is None:
        raise UserError(
            "int8=true needs a network of task=teeth or task=regions, still inside its runs folder."
        )
    original, model = path.read_bytes(), trained.inference_model(trained.network)
    # ONNX Runtime has no 8-bit kernel for the fast decoder's transposed convolutions.
    write_onnx(model, trained.recipe.size, path, rewrite=False)
    inputs = [
        {"image": exact.network_input(image)[None, None]}
        for image in samples.training[:CALIBRATION_IMAGES]
    ]
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises a step that the exporter has done
    try:
        quantization.quantize_static(
            path,
            path,
            _Calibration(inputs),
            nodes_to_quantize=_safe_nodes(onnx.load(path).graph),
            per_channel=True,
            reduce_range=True,  # or sums overflow on CPUs without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(disabled)
    small = load_method(folder)
    (before, slow), (after, fast) = (_measure(m, samples, samples.previews) for m in (exact, small))
    if slow / fast < LEAST_GAIN:
        path.write_bytes(original)
        return f"INT8 ran at {slow / fast:.2f} times the speed of float32, so float32 is kept."
    return (
        f"INT8 runs {slow / fast:.2f} times as fast here, and changes pooled Dice by "
        f"{after - before:+.4f} (from {before:.4f}) on previews of {len(samples.scored)} cases."
    )


def _safe_nodes(graph: onnx.GraphProto) -> list[str]:
    """Dense 3×3 convolutions and what joins them. Depthwise layers lose too much in 8 bits."""
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}

    def dense(node: onnx.NodeProto) -> bool:
        shape = shapes.get(node.input[1], [0, 0])
        return shape[1] > 3 and shape[2:] == [3, 3]

    joins = ("Relu", "Resize", "Concat")
    return [n.name for n in graph.node if n.op_type in joins or (n.op_type == "Conv" and dense(n))]


def _measure(method: Any, samples: CheckImages, previews: Path) -> tuple[float, float]:
    """Pooled Dice, as the mean over the classes that occur, and the median seconds an image."""
    method.predict(samples.scored[0])
    totals, seconds = np.zeros((len(method.label_set.names), len(COUNTS))), []
    for image in samples.scored:
        start = time.perf_counter()
        mask = method.predict(image).mask
        seconds.append(time.perf_counter() - start)
        truth = read_masks(previews, image.name, method.label_set)
        counts = map(pixel_counts, channels(truth), channels(mask))
        totals += [[of_class[count] for count in COUNTS] for of_class in counts]
    dice, present = overlap_scores(*totals.T)["dice"], totals.any(1)
    return float(dice[present].mean()) if present.any() else 1.0, statistics.median(seconds)
