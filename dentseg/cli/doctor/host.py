"""What this computer has, beside what a sweep needs."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil
import torch
from huggingface_hub import constants

from dentseg.errors import UserError, shortlist
from dentseg.methods import Run
from dentseg.methods.networks import hardware
from dentseg.methods.networks.base import NetworkMethod
from dentseg.methods.networks.callbacks.compiling import COMPILING_DEVICES, compiler_fault
from dentseg.methods.networks.gpus import hidden_on_purpose, listed_cards, unseen_gpu
from dentseg.methods.networks.memory import less_memory

GB = 10**9
SHARED_MEMORY, LEAST_SHARED_BYTES = Path("/dev/shm"), GB  # for NCCL, between ranks


@dataclass(frozen=True)
class Finding:
    """One line of `dentseg doctor`. A fault would stop the run, or waste a GPU."""

    topic: str
    text: str
    status: Literal["ok", "note", "fault"] = "ok"


def device_finding(setting: str) -> tuple[Finding, torch.device | None]:
    """With the device that training would take, unless it would be refused."""
    try:
        device = hardware.pick_device(setting)
    except UserError as error:
        return Finding("Device", str(error), "fault"), None
    name = hardware.device_name(device)
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        count = torch.cuda.device_count()
        return Finding("Device", f"{name}, capability {major}.{minor}; GPUs: {count}."), device
    if setting != "auto":
        return Finding("Device", f"{name}."), device
    if unseen := unseen_gpu():
        chosen = torch.backends.mps.is_available() or hidden_on_purpose()
        return Finding("Device", f"{name}. {unseen}", "note" if chosen else "fault"), device
    return Finding("Device", f"{name}. There is no GPU."), device


def driver_finding() -> Finding:
    """Whether the two fit together is the device's finding."""
    cards, built = listed_cards(), torch.version.cuda
    driver = f"NVIDIA's {cards[0].driver}" if cards else "None of NVIDIA's"
    wheel = f"for CUDA {built}" if built else "without CUDA"
    return Finding("Driver", f"{driver}. PyTorch {torch.__version__} is built {wheel}.")


def precision_finding(setting: str, device: torch.device) -> Finding:
    """A precision that the device only emulates works, but slowly."""
    try:
        precision, native = (hardware.pick_precision(one, device) for one in (setting, "auto"))
    except UserError as error:
        return Finding("Precision", str(error), "fault")
    if precision == "bf16" != native:
        return Finding("Precision", "bf16, which may be emulated here. Use precision=auto.", "note")
    return Finding("Precision", f"{precision}.")


def compiler_finding(setting: bool | str, device: torch.device) -> Finding:
    """A fault only under compile=true."""
    used = setting is True or (setting == "auto" and device.type in COMPILING_DEVICES)
    if not (fault := compiler_fault(device)):
        return Finding("Compiler", "Found." if used else "Found, and not needed.")
    if setting is True:
        return Finding("Compiler", f"{fault} Or set compile=false.", "fault")
    return Finding("Compiler", f"Training will not compile. {fault}", "note" if used else "ok")


def memory_findings(
    networks: Mapping[str, NetworkMethod], run: Run, device: torch.device
) -> Iterator[Finding]:
    """For the network that needs the most."""
    free, total = (
        torch.cuda.mem_get_info(device)
        if device.type == "cuda"
        else (psutil.virtual_memory().available, psutil.virtual_memory().total)
    )
    text = f"{free / GB:.1f} of {total / GB:.1f} GB free."
    if not networks:
        yield Finding("Memory", text)
        return
    precision = hardware.pick_precision("auto", device)
    needs = {name: network.training_bytes(precision) for name, network in networks.items()}
    name = max(needs, key=needs.__getitem__)
    recipe = networks[name].recipe
    text += f" {name} needs about {needs[name] / GB:.1f} GB."
    # Under per_gpu, a large job takes the places of several.
    copies = (1 if run.per_gpu else run.jobs) * (1 if device.type == "cuda" else recipe.devices)
    if copies * needs[name] > free:
        alone = Run(run.seed, run.folder, jobs=1 if run.per_gpu else run.jobs)
        yield Finding("Memory", f"{text} {less_memory(recipe, alone)}", "fault")
    else:
        yield Finding("Memory", text)
    uses_nccl = recipe.devices > 1 and device.type == "cuda" and SHARED_MEMORY.exists()
    if uses_nccl and (shared := shutil.disk_usage(SHARED_MEMORY).free) < LEAST_SHARED_BYTES:
        text = f"devices=N needs more than the {shared / GB:.2f} GB free in {SHARED_MEMORY}."
        yield Finding("Memory", f"{text} In Docker, add --shm-size=2g.", "fault")


def disk_finding(folder: Path, needed: int, setting: str) -> Finding:
    """`setting` moves the folder, which need not exist yet."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding("Disk", f"{folder} cannot be written. Set {setting}.", "fault")
    free = shutil.disk_usage(nearest).free
    text = f"{free / GB:.1f} GB free for {folder}, which needs about {max(needed / GB, 0.1):.1f}."
    if free < needed:
        return Finding("Disk", f"{text} Free some, or set {setting}.", "fault")
    return Finding("Disk", text)


def weights_finding(networks: Sequence[NetworkMethod]) -> Finding:
    """Nothing is downloaded."""
    encoders = dict.fromkeys(n.encoder for n in networks if n.encoder and n.needs_imagenet)
    try:
        missing = [encoder.name for encoder in encoders if not encoder.staged_file()]
    except UserError as error:
        return Finding("Weights", str(error), "fault")
    if not missing:
        names = shortlist(encoder.name for encoder in encoders)
        return Finding("Weights", f"Staged: {names}." if encoders else "None are needed.")
    text = f"Not staged: {shortlist(missing, 12)}."
    remedy = (
        "run `dentseg stage` with these settings on a host that is online, and copy its cache to "
        f"{constants.HF_HUB_CACHE}."
    )
    if constants.HF_HUB_OFFLINE:
        return Finding("Weights", f"{text} HF_HUB_OFFLINE is set, so {remedy}", "fault")
    return Finding("Weights", f"{text} Training downloads them. If it cannot, {remedy}", "note")
