"""The fastest safe way to run on the hardware at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from dentseg.errors import UserError
from dentseg.methods.base import require_known_device
from dentseg.methods.networks.gpus import kernel_fault, unseen_gpu
from dentseg.parallel import available_cores
from dentseg.runs.environment import processor
from dentseg.terminal import say

CPU = torch.device("cpu")
MAX_DATALOADER_WORKERS = 16  # each costs a process and its prefetched batches
_say_once = cache(say)  # an ensemble loads many members


def pick_device(setting: str) -> torch.device:
    """From the `device` setting. One that this computer lacks, or that cannot run, is refused."""
    require_known_device(setting)
    if setting == "auto":
        setting = "cuda" if torch.cuda.is_available() else "cpu"
    if setting == "mps" and not torch.backends.mps.is_available():
        raise UserError("device=mps, but PyTorch sees no Apple GPU. Use device=auto.")
    if not setting.startswith("cuda"):
        return torch.device(setting)
    index, count = int(setting.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= count:
        remedy = (not count and unseen_gpu()) or "Use device=auto."
        raise UserError(f"device={setting}, but PyTorch sees {count} GPUs. {remedy}")
    if fault := kernel_fault(device := torch.device("cuda", index)):
        raise UserError(f"{fault} To use the CPU instead, set device=cpu.")
    return device


def inference_device(setting: str) -> torch.device:
    """Predicting takes seconds on a CPU, so there `auto` goes on without a GPU that cannot run."""
    has_gpu = setting == "auto" and torch.cuda.is_available()
    if has_gpu and (fault := kernel_fault(torch.device("cuda", 0))):
        _say_once(f"Running on the CPU. {fault}")
        return CPU
    return pick_device(setting)


def device_name(device: torch.device) -> str:
    """For the record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else processor()


def pick_precision(setting: str, device: torch.device) -> str:
    """Reduced precision only where it is native; emulated, it is slower than float32."""
    if setting == "fp16" and device.type == "cpu":
        raise UserError("precision=fp16 needs a GPU. On a CPU, choose auto, bf16 or fp32.")
    if setting != "auto":
        return setting
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16" if native and device.type == "cpu" else "fp32"


def pick_workers(setting: int | str, device: torch.device, trainings: int = 1) -> int:
    """For one of that many on this computer. On a CPU, the network needs every core itself."""
    if setting != "auto":
        return int(setting)
    spare = available_cores() // trainings - 1
    return 0 if device.type == "cpu" else max(0, min(MAX_DATALOADER_WORKERS, spare))


@contextmanager
def exact_float32() -> Iterator[None]:
    """cuDNN otherwise rounds float32 convolutions to TF32, and picks kernels by timing them."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        yield
