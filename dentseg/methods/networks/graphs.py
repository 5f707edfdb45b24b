"""Capture a function of tensors as a CUDA graph, and verify the graph against eager execution."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from dentseg.errors import UserError
from dentseg.imports import pause_garbage_collection
from dentseg.methods.networks.settings import enables_cuda_graphs
from dentseg.terminal import say

TensorFunction = Callable[..., Sequence[Tensor]]

GRAPH_DEVICE_TYPES = ("cuda",)
TIMING_REPEATS = 3
# Other processes on the GPU add noise to the timings, so only a clear slowdown rejects a graph.
MAX_SLOWDOWN = 1.5


class CaptureError(Exception):
    """A function cannot be captured, or its graph does not match eager execution."""


class CapturedFunction:
    """Replays the kernels of `function` on inputs with the shapes of `example_inputs`.

    Every call returns the same output tensors, which the next call overwrites.
    """

    def __init__(self, function: TensorFunction, example_inputs: Sequence[Tensor]) -> None:
        self.inputs = [tensor.clone() for tensor in example_inputs]
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.inputs[0].device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function(*self.inputs)  # initializes handles and selects cuDNN's algorithms
                # A synchronization during the capture would leave the CUDA generator unusable.
                with _raise_on_synchronization():
                    function(*self.inputs)
            torch.cuda.current_stream().wait_stream(stream)
            # In the default mode, the DataLoader's pinning thread would invalidate the capture.
            capture = torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local")
            # Destroying an earlier graph during the capture would invalidate it too.
            with pause_garbage_collection(), capture:
                self.outputs = function(*self.inputs)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        for static_input, tensor in zip(self.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self.graph.replay()
        return self.outputs


def capture_and_verify(
    function: TensorFunction, inputs: Sequence[Tensor], tolerance: float
) -> tuple[TensorFunction, float]:
    """Return the captured `function` and its speedup over eager execution.

    The first input is an image batch. The graph is captured on its mirror image and verified on
    `inputs`, which detects values that the capture froze. Raises CaptureError if the capture
    fails, if a relative error exceeds `tolerance`, or if the graph is slower.
    """
    try:
        captured = CapturedFunction(function, [inputs[0].flip(-1), *inputs[1:]])
        # Both run while the graph holds its memory, as an eager batch of another shape will.
        actual, captured_seconds = _run_timed(captured, inputs)
        expected, eager_seconds = _run_timed(function, inputs)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CaptureError(f"the capture failed ({cause})") from error
    relative_error = _compute_relative_error(actual, expected)
    if not relative_error <= tolerance:
        raise CaptureError(
            f"the graph's results have a relative error of {relative_error:.2g} against eager "
            f"execution, over the tolerance of {tolerance:g}"
        )
    if captured_seconds > MAX_SLOWDOWN * eager_seconds:
        raise CaptureError(
            f"the graph takes {1000 * captured_seconds:.1f} ms, and eager execution "
            f"{1000 * eager_seconds:.1f} ms"
        )
    return captured, eager_seconds / captured_seconds


def report_eager_fallback(setting: bool | str, activity: str, reason: str) -> None:
    """Raise UserError if the `cuda_graphs` setting is true; otherwise log why it is not used."""
    if setting is True:
        raise UserError(
            f"cuda_graphs=true cannot be used for {activity}: {reason}. Set cuda_graphs=auto."
        )
    say(f"Not using CUDA graphs for {activity}: {reason}.")


def should_capture(setting: bool | str, device: torch.device, activity: str) -> bool:
    """Return whether the `cuda_graphs` setting asks for graphs. `true` without CUDA is refused."""
    is_supported = device.type in GRAPH_DEVICE_TYPES
    if setting is True and not is_supported:
        report_eager_fallback(setting, activity, f"the device is {device.type}, not a CUDA GPU")
    return is_supported and enables_cuda_graphs(setting)


def _run_timed(function: TensorFunction, inputs: Sequence[Tensor]) -> tuple[list[Tensor], float]:
    """Return the outputs and the shortest time. Each run starts from the same random state."""
    device = inputs[0].device
    durations = []
    for _ in range(TIMING_REPEATS):
        with fork_random_state(device):
            started = time.perf_counter()
            outputs = function(*inputs)
            outputs[0].sum().item()  # waits for the device
            durations.append(time.perf_counter() - started)
    return list(outputs), min(durations)


@contextmanager
def fork_random_state(device: torch.device) -> Iterator[None]:
    """Restore the random state of the CPU and of `device` on exit."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield


def _compute_relative_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the largest relative L2 error of the first output, the second, and the rest joined.

    The rest are gradients, of which some are zero but for rounding and cannot be compared singly.
    """
    differences = torch._foreach_sub(list(actual), list(expected))
    error_norms, expected_norms = (
        torch.stack([norm.float() for norm in torch._foreach_norm(list(tensors))])
        for tensors in (differences, expected)
    )
    errors = [
        error_norms[part].norm() / expected_norms[part].norm().clamp(min=1e-12)
        for part in (slice(0, 1), slice(1, 2), slice(2, None))
    ]
    return float(torch.stack(errors).max())


@contextmanager
def _raise_on_synchronization() -> Iterator[None]:
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
