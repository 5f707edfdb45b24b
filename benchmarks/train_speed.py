"""A fold of the paper's recipe: dentseg beside a plain and a tuned script, on the device at hand.

Each is a whole command, from random weights and an empty cache. Two epochs are run, and the other
23 are counted at the second's time. On a GPU, dentseg runs all 25 and the tuned script four.
"""

import os
import sys
import tempfile
from pathlib import Path

from commands import Timing, timed, train_command
from common import parser, write_tufts_like

EPOCHS, RECIPE_EPOCHS = 2, 25
TUNED_GPU_EPOCHS = 4
CARD = ["encoder=efficientnet-b0", "fold=2", "encoder.pretrained=false"]


def present_device() -> str:
    """Asked in another process, so that this one holds no memory on the GPU."""
    ask = (
        "from dentseg.cli.doctor.host import device_finding as f; "
        "found, device = f('auto'); print(found.text if found.status == 'fault' else device.type)"
    )
    answer = timed([sys.executable, "-c", ask]).output.splitlines()[-1]
    if answer not in ("cpu", "cuda"):  # or a GPU that cannot be used would pass for no GPU
        sys.exit(f"Error: {answer}")
    return answer


def ours(root: Path, runs: Path, device: str, limit=None, *overrides: str) -> Timing:
    epochs = EPOCHS if device == "cpu" else RECIPE_EPOCHS
    settings = [f"data.root={root}", f"runs={runs}", f"epochs={epochs}", f"device={device}"]
    return timed(train_command(*CARD, *settings, *overrides), device, limit)


def peer(kind: str, root: Path, device: str, limit=None) -> Timing:
    script = Path(__file__).with_name("peer_script.py")
    epochs = TUNED_GPU_EPOCHS if kind == "tuned" and device != "cpu" else EPOCHS
    return timed([sys.executable, script, kind, root, epochs, device], device, limit)


def in_words(timing: Timing) -> str:
    busy = "" if timing.busy is None else f"; device {timing.busy:.0%} busy"
    return (
        f"{timing.projected(RECIPE_EPOCHS):,.0f} s: {timing.epoch:.1f} s an epoch, "
        f"{timing.around:.0f} s around them{busy}; {timing.peak_mb / 1000:.1f} GB"
    )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cases", type=int, default=20, help="use 1000 on a GPU")
    options.add_argument("--data", type=Path, help="in Tufts' layout, instead of phantoms")
    options.add_argument("--scaling", action="store_true", help="ours, at 1× and 10× the cases")
    given, device = options.parse_args(), present_device()
    with tempfile.TemporaryDirectory() as folder:
        scratch, os.environ["DENTSEG_CACHE"] = Path(folder), f"{folder}/cache"
        root = given.data or write_tufts_like(scratch / "data", given.cases)
        own = ours(root, scratch / "runs", device)
        print(f"dentseg: {in_words(own)}")
        for title in ["10× the cases"] if given.scaling else ["tuned", "plain"]:
            if given.scaling:
                larger = write_tufts_like(scratch / "larger", 10 * given.cases)
                other = ours(larger, scratch / "runs", device)
            else:
                other = peer(title, root, device)
            ratio = other.projected(RECIPE_EPOCHS) / own.projected(RECIPE_EPOCHS)
            print(f"{title}: {in_words(other)}; {ratio:.2f} times as long")
