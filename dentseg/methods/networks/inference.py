"""Run a trained module on batches of 8-bit images, in exact float32."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from dentseg.data.resize import Size
from dentseg.methods.networks.graphs import (
    CaptureError,
    TensorFunction,
    capture_and_verify,
    report_eager_fallback,
    should_capture,
)
from dentseg.methods.networks.hardware import exact_float32

MAX_BATCH_SIZE = 16
ACTIVATION_BYTES_PER_PIXEL = 2000  # an estimate for a large U-Net's forward pass
MAX_GPU_MEMORY_FRACTION = 1 / 16  # concurrent folds and ensemble members share the GPU
GRAPH_TOLERANCE = 1e-4
EAGER_CALLS_BEFORE_CAPTURE = 10  # a capture and its verification run about as many passes

# A graph has one set of input and output tensors, and a capture must have the GPU to itself.
_gpu_lock = threading.Lock()


def choose_batch_size(device: torch.device, input_size: Size) -> int:
    """Return the inference batch size: 1, except on CUDA.

    It depends on the GPU's total memory and not on its free memory, so that runs are repeatable.
    """
    if device.type != "cuda":
        return 1
    budget = MAX_GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory
    image_bytes = ACTIVATION_BYTES_PER_PIXEL * input_size[0] * input_size[1]
    return max(1, min(MAX_BATCH_SIZE, int(budget / image_bytes)))


class InferenceRunner:
    """Moves batches to a module's device, calls the module, and returns NumPy arrays.

    `module` takes uint8 of shape N×1×H×W, and returns a tensor or a tuple of tensors, each with
    N rows. `input_size` is its largest input. Set `uses_autograd` if it computes gradients.
    """

    def __init__(self, module: nn.Module, input_size: Size, uses_autograd: bool = False) -> None:
        self.module = module
        self.uses_autograd = uses_autograd
        self.device = next(module.parameters()).device
        self.batch_size = choose_batch_size(self.device, input_size)
        # Padding limits the input shapes, for each of which cuDNN plans every convolution.
        self.pads_batches = self.device.type == "cuda"
        self.set_cuda_graphs("auto")

    def set_cuda_graphs(self, setting: bool | str) -> None:
        """Apply the `cuda_graphs` setting.

        `auto` captures only repeated passes over a single image. A graph of a full batch would
        keep all its activations in memory.
        """
        self.cuda_graphs = should_capture(setting, self.device, "inference") and setting
        self.functions: dict[torch.Size, TensorFunction] = {}
        self.call_counts: Counter[torch.Size] = Counter()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Call the module on the device, with no host synchronization or host-to-device copy."""
        outputs = self.module(images)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def run_batch(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the module's outputs for uint8 `images` of shape N×H×W, in one forward pass.

        With `pads_batches`, the module sees a batch of either 1 or `batch_size` images.
        """
        image_count = len(images)
        if self.pads_batches and 1 < image_count < self.batch_size:
            images = np.pad(images, [(0, self.batch_size - image_count), (0, 0), (0, 0)])
        is_cuda = self.device.type == "cuda"
        # A capture in inference mode would leave inference tensors in CUDA's random generator.
        grad_mode = torch.no_grad() if self.uses_autograd or is_cuda else torch.inference_mode()
        with _gpu_lock if is_cuda else nullcontext(), grad_mode, exact_float32():
            batch = torch.tensor(images, device=self.device)[:, None]
            outputs = self._select_function(batch)(batch)
            return tuple(_to_numpy(output[:image_count]) for output in outputs)

    def _select_function(self, images: Tensor) -> TensorFunction:
        """Return the graph for this shape, capturing it when that is due, or else `forward`."""
        shape = images.shape
        self.call_counts[shape] += 1
        is_repeated = len(images) == 1 and self.call_counts[shape] > EAGER_CALLS_BEFORE_CAPTURE
        is_due = self.cuda_graphs is True or (self.cuda_graphs and is_repeated)
        if is_due and shape not in self.functions:
            try:
                self.functions[shape], _ = capture_and_verify(
                    self.forward, [images], GRAPH_TOLERANCE
                )
            except CaptureError as error:
                report_eager_fallback(self.cuda_graphs, "inference", str(error))
                self.cuda_graphs = False
        return self.functions.get(shape, self.forward)

    def iterate_outputs(self, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each image's outputs, reading `batch_size` images of one shape at a time."""
        for batch in batched(images, self.batch_size):
            yield from zip(*self.run_batch(np.stack(batch)), strict=True)

    def __call__(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield each image's first output, as a `zoom.Network` does."""
        return (outputs[0] for outputs in self.iterate_outputs(images))


def _to_numpy(tensor: Tensor) -> np.ndarray:
    if tensor.device.type != "cpu":
        # OpenCV would copy each channel out of a channels-last array, so reorder it here.
        tensor = tensor.contiguous().cpu()
    return tensor.numpy()
