"""Whether PyTorch can use this computer's GPUs, and what to do if it cannot."""

import os
import platform
import subprocess
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

WHEELS = "https://download.pytorch.org/whl"
# The torch and torchvision versions to recommend for each wheel tag. They do not follow the
# installed version, which may have no such wheel: those for CUDA 12.6 end with torch 2.14.
WHEEL_VERSIONS = {"cu126": ("2.14.1", "0.29.1"), "cu132": ("2.16.0", "0.29.2")}
# By CUDA's major version: the oldest driver that runs it, and the oldest GPU in PyTorch's wheel.
OLDEST_DRIVER, OLDEST_CAPABILITY = {12: 525, 13: 580}, {12: 5.0, 13: 7.5}
NEWEST_IN_CUDA_12_6 = 9.0
PCI_DEVICES, NVIDIA, DISPLAY_CLASS = Path("/sys/bus/pci/devices"), "0x10de", "0x03"


@dataclass(frozen=True)
class Card:
    """A GPU as NVIDIA's driver lists it, whatever PyTorch makes of it."""

    name: str
    driver: str
    capability: float = OLDEST_CAPABILITY[13]  # for a driver that is too old to tell


def listed_cards() -> list[Card]:
    """None where nvidia-smi is missing or fails."""
    for fields in ("driver_version,compute_cap", "driver_version"):  # old drivers lack the second
        query = ["nvidia-smi", f"--query-gpu=name,{fields}", "--format=csv,noheader"]
        with suppress(OSError, subprocess.SubprocessError, ValueError, IndexError):
            done = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20)
            rows = (line.split(", ") for line in done.stdout.splitlines())
            return [Card(row[0], row[1], *map(float, row[2:])) for row in rows]
    return []


def hidden_on_purpose() -> bool:
    """CUDA_VISIBLE_DEVICES names no GPU. Slurm sets it for every job that has some."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")


def kernel_fault(device: torch.device) -> str | None:
    """Why a GPU that PyTorch lists cannot run one kernel. `is_available` only asks the driver."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except Exception as error:  # its type differs with the cause and with PyTorch's version
        cause = str(error).strip().partition("\n")[0]
        return _wrong_wheel(listed_cards()) or (
            f"PyTorch cannot run on {device} ({cause}). See with nvidia-smi whether another "
            f"program holds it. PyTorch {torch.__version__} may also be the wrong build for it: "
            f"drivers before {OLDEST_DRIVER[13]}, and the V100 and older GPUs, need "
            f"`{_install('cu126')}`."
        )
    return None


def unseen_gpu() -> str | None:
    """Where PyTorch lists no GPU: whether the computer has one all the same, and the remedy."""
    if torch.backends.mps.is_available():
        return "This Mac has a GPU, on which dentseg is untried. To try it, set device=mps."
    cards = listed_cards()
    if not cards and not _on_the_bus():
        return None
    if hidden_on_purpose():
        return "This computer has a GPU, but CUDA_VISIBLE_DEVICES hides it. Unset that."
    if not cards:
        return (
            "This computer has an NVIDIA GPU, but nvidia-smi does not list it. In Docker, add "
            "--gpus all; under Slurm, ask for a GPU; else install NVIDIA's driver and restart."
        )
    return (
        _wrong_wheel(cards)
        or f"PyTorch does not see the {cards[0].name}. Check the driver and CUDA_VISIBLE_DEVICES."
    )


def _wrong_wheel(cards: list[Card]) -> str | None:
    built, wheel = torch.version.cuda, f"PyTorch {torch.__version__}"
    for card in cards:
        driver, major = int(card.driver.partition(".")[0]), int(float(built or 0))
        too_new = card.capability > NEWEST_IN_CUDA_12_6
        if not built:
            cause = f"{wheel} is built without CUDA, so it cannot use the {card.name}."
        elif card.capability < OLDEST_CAPABILITY.get(major, 0):
            cause = (
                f"{wheel} is built for CUDA {built}, which leaves out the {card.name} "
                f"(compute capability {card.capability})."
            )
        elif driver < OLDEST_DRIVER.get(major, 0):
            cause = (
                f"{wheel} is built for CUDA {built}, which needs NVIDIA's driver "
                f"{OLDEST_DRIVER[major]} or later, and this computer has {card.driver}."
            )
        elif too_new and built == "12.6":
            cause = f"{wheel} is built for CUDA {built}, which is older than the {card.name}."
        else:
            continue
        return f"{cause} {_remedy(card, driver, too_new)}"
    return None


def _remedy(card: Card, driver: int, too_new: bool) -> str:
    if card.capability < OLDEST_CAPABILITY[12]:
        return "No build of PyTorch that dentseg runs on supports that GPU."
    runs_13 = driver >= OLDEST_DRIVER[13] and card.capability >= OLDEST_CAPABILITY[13]
    major = 13 if too_new or runs_13 else 12
    steps = [f"Update the driver to {OLDEST_DRIVER[major]}."] * (driver < OLDEST_DRIVER[major])
    if not (torch.version.cuda or "").startswith("13" if major == 13 else "12.6"):
        tag, version = ("cu132", "13.2") if major == 13 else ("cu126", "12.6")
        steps.append(f"Run `{_install(tag)}`, or build the image with CUDA={version}.")
    return " ".join(steps)


def _install(tag: str) -> str:
    torch_version, vision_version = WHEEL_VERSIONS[tag]
    return (
        f"pip install torch=={torch_version}+{tag} torchvision=={vision_version}+{tag} "
        f"--index-url {WHEELS}/{tag}"
    )


def _on_the_bus() -> bool:
    """This holds without a driver, and in a container that was given no GPU."""
    return platform.system() == "Linux" and any(
        vendor.read_text().strip() == NVIDIA
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )
