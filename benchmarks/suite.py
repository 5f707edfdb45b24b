"""The device's tests and every speed comparison, in under 10 minutes, on the device at hand.

It needs no network and no data: it draws phantoms and starts from random weights. It exits with 1
if a step fails. A step that the time does not allow is named in the table.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import train_speed
from commands import CHECKOUT, Timing, timed, train_command
from common import parser, write_tufts_like

from dentseg.files import read_json

SECONDS = 580
MANUAL = CHECKOUT / "docs" / "speed.md"
SIDE_EPOCHS = 6
# On a CPU, the steps that are not about the network's own speed take a small one.
SMALL = ["encoder=resnet18", "decoder=unet-slim", "width=128", "height=64"]
# A CPU takes minutes to compile even that, so there the restoration paper's CNN stands in.
SHALLOW = ["task=restorations", "method=cnn", "method.patience=0", "batch_size=8", "data.root=null"]

RECIPES = {
    "The paper's recipe": ["recipe=paper", "epoch_size=320"],
    "`recipe=fast`": ["recipe=fast", "epoch_size=400"],
    "`task=numbering`": ["task=numbering", "epoch_size=400", "data.root=null", "data.phantoms=40"],
}


class Suite:
    """Each step yields rows of the table."""

    def __init__(self, scratch: Path, device: str | None) -> None:
        self.scratch, self.started = scratch, time.monotonic()
        self.device = device or train_speed.present_device()
        self.on_cpu = self.device == "cpu"
        self.cases = 20 if self.on_cpu else 1000
        self.data = write_tufts_like(scratch / "data", self.cases)
        self.side_data = self.data if self.on_cpu else write_tufts_like(scratch / "side", 200)

    @property
    def left(self) -> float:
        if (left := SECONDS - (time.monotonic() - self.started)) < 5:
            raise TimeoutError
        return left

    def side(self, runs: str, *settings: str, kill_at: str | None = None, small=True) -> Timing:
        """A shorter training than the card's."""
        common = [f"data.root={self.side_data}", f"runs={self.scratch / runs}"]
        common += [
            "encoder.pretrained=false",
            f"epochs={SIDE_EPOCHS}",
            *SMALL * (small and self.on_cpu),
        ]
        common += [f"device={self.device}"] * (self.device != "cuda")  # per_gpu takes none
        return timed(train_command(*common, *settings), self.device, self.left, kill_at)

    def fold(self, runs: str) -> Path:
        return min((self.scratch / runs).glob("*/*/*/*/result.json")).parent

    def script(self, name: str, *arguments: object) -> str:
        command = [sys.executable, Path(__file__).with_name(name), *arguments]
        return timed(command, limit=self.left).output

    @cached_property
    def unbroken(self) -> Timing:
        return self.side("unbroken", "compile=false")

    @cached_property
    def card(self) -> Timing:
        return train_speed.ours(self.data, self.scratch / "card", self.device, self.left)

    def tests(self):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "device"]
        os.environ["DENTSEG_TEST_DEVICE"] = self.device
        output = timed([*command, CHECKOUT / "tests/test_device.py"], limit=self.left).output
        yield "The device's tests", re.findall(r"\d+ passed", output)[-1]

    def whole_fold(self):
        own = self.card
        yield "A fold: `train.py encoder=efficientnet-b0 fold=2`", train_speed.in_words(own)
        choices = read_json(self.fold("card") / "result.json")["choices"]
        if self.device == "cuda" and not choices["cuda_graphs"]:
            os.environ["DENTSEG_CACHE"] += "-graphs"  # an empty cache again
            runs = self.scratch / "card-graphs"
            captured = train_speed.ours(self.data, runs, self.device, self.left, "cuda_graphs=true")
            ratio = f"**{captured.seconds / own.seconds:.2f}× as long.**"
            yield "The same with `cuda_graphs=true`", f"{ratio} {train_speed.in_words(captured)}"
        for kind in ("tuned", "plain"):
            other = train_speed.peer(kind, self.data, self.device, self.left)
            fold, ours = (t.projected(train_speed.RECIPE_EPOCHS) for t in (other, own))
            text = f"**{fold / ours:.1f}× as long.** {train_speed.in_words(other)}"
            yield f"The same by the {kind} script", text

    def time_recipes(self):
        """Time an epoch of each recipe at its own size, and on CUDA also without graphs."""
        for index, (title, settings) in enumerate(RECIPES.items()):
            if self.on_cpu and index == 0:
                continue  # whole_fold has timed it
            length = ["epochs=2", "epoch_size=16"] if self.on_cpu else ["epochs=4"]
            arguments = [*settings, *length, "compile=false"]
            graphs = f"cuda_graphs={self.device == 'cuda'}"
            timing = self.side(f"recipe-{index}", *arguments, graphs, small=False)
            text = f"{timing.epoch:.2f} s an epoch{format_load(timing)}"
            if self.device == "cuda":
                eager = self.side(
                    f"eager-{index}", *arguments, "epochs=3", "cuda_graphs=false", small=False
                )
                text = (
                    f"**{eager.epoch / timing.epoch:.1f}× as fast with a CUDA graph.** "
                    f"{text}. Eager: {eager.epoch:.2f} s{format_load(eager)}"
                )
            yield title, text

    def time_concurrent_folds(self):
        if self.device == "cuda":
            title = "Five folds of `recipe=fast` with `per_gpu=auto`"
            settings = ["recipe=fast", "epochs=17", "fold=0,1,2,3,4"]
            concurrency = "per_gpu=auto"
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
            os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[0]  # one GPU for both sides
        else:
            title = "Two short folds with `jobs=2`"
            settings = ["fold=0,1"]
            concurrency = "jobs=2"
        serial = self.side("serial", "-m", *settings).seconds
        together = self.side("together", "-m", *settings, concurrency).seconds
        text = f"{serial / together:.2f}× as fast as in turn: {together:.0f} s against {serial:.0f}"
        yield title, text

    def time_batches(self):
        assert self.card
        images = self.side_data / "Radiographs"
        options = [f"--device={self.device}", "--repeats=1"]
        output = self.script("batch_speed.py", self.fold("card"), images, *options)
        single, batched = re.findall(r"([\d.]+) ms per image", output)
        ratio = re.findall(r"Ratio: ([\d.]+)", output)[0]
        text = f"{ratio}× as fast as one by one: {batched} ms an image against {single}"
        yield "`predict` on a directory", text
        for ratio in re.findall(r"Graph speedup: ([\d.]+)", output):
            yield "One by one with `cuda_graphs=true`", f"{ratio}× as fast as eager"

    def resume(self):
        assert self.unbroken
        self.side("broken", kill_at=f"Epoch {SIDE_EPOCHS // 2}/")
        resumed = re.search(r"Resuming after epoch \d+", self.side("broken").output)
        assert resumed, "it started again"
        broken, whole = (self.fold(runs) for runs in ("broken", "unbroken"))
        same = len({(f / "model/weights.safetensors").read_bytes() for f in (broken, whole)}) == 1
        assert same or not self.on_cpu, "the weights differ from an unbroken run's"
        dice = [read_json(f / "result.json")["metrics"]["dice_pooled"] for f in (broken, whole)]
        outcome = "the same weights as" if same else f"Dice {dice[0] - dice[1]:+.4f} from"
        yield "Killed and run again", f"It resumes, and ends with {outcome} an unbroken run"

    def predicting(self):
        assert self.card
        fold, bundle = self.fold("card"), self.scratch / "bundle"
        export = [sys.executable, "-m", "dentseg", "export", f"model={fold}", f"output={bundle}"]
        timed(export, limit=self.left)
        output = self.script("predict_speed.py", "--quick", fold, bundle)
        taken, ratio = re.findall(r"masks alone: (\d+ ms), ([\d.]+×)", output)[0]
        yield (
            "JPEG to mask alone by a bundle, on the CPU",
            f"{ratio} as fast as a plain script: {taken}",
        )

    def clustering(self):
        found = re.findall(r"(\w+) .*: +(\d+)×", self.script("clustering_speed.py", "--quick"))
        ratios = ", ".join(f"{name} {int(ratio):,}×" for name, ratio in found)
        yield "Clustering a phantom, against the libraries", ratios

    def compiling(self):
        if self.on_cpu:
            eager, compiled = (
                self.side(runs, *SHALLOW, f"compile={runs == 'compiled'}")
                for runs in ("eager", "compiled")
            )
        else:
            eager = self.unbroken
            compiled = self.side("compiled", "compile=true")
        assert read_json(self.fold("compiled") / "result.json")["choices"]["compiled"]
        cost, gain = compiled.epoch_ends[0] - eager.epoch_ends[0], 1 - compiled.epoch / eager.epoch
        repaid = f"repaid by {cost / gain / 60:.0f} min of training" if gain > 0 else "never repaid"
        speed = eager.epoch / compiled.epoch
        yield "`compile=true`", f"{speed:.2f}× as fast as without, after {cost:.0f} s; {repaid}"

    def caption(self) -> str:
        versions = read_json(self.fold("card") / "result.json")
        return (
            f"{versions['hardware']}, {versions['choices']['precision']}, PyTorch "
            f"{versions['versions']['torch']}; {self.cases:,} phantoms; "
            f"the suite took {(time.monotonic() - self.started) / 60:.1f} min."
        )


def format_load(timing: Timing) -> str:
    return "" if timing.busy is None else f", device {timing.busy:.0%} busy"


STEPS = (
    *("tests", "whole_fold", "time_recipes", "time_concurrent_folds", "resume"),
    *("time_batches", "predicting", "clustering", "compiling"),
)
PROVING_STEPS = 5  # the first few must finish; a slow device may have no time for the rest


def run(suite: Suite, steps: list[str]) -> tuple[str, bool]:
    """The table, and whether no step failed."""
    rows, sound = ["| Step | Measured |", "|---|---|"], True

    def add(title: str, text: str) -> None:
        rows.append(f"| {title} | {text} |")
        print(f"{time.monotonic() - suite.started:4.0f} s  {title}: {text}", flush=True)

    for step in steps:
        try:
            for row in getattr(suite, step)():
                add(*row)
        except TimeoutError:
            add(step.replace("_", " ").capitalize(), "Not measured: out of time")
            sound &= step not in STEPS[:PROVING_STEPS]
        except Exception as error:  # the other steps may still tell something
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
            add(step.replace("_", " ").capitalize(), "**Failed**")
            sound = False
    caption = suite.caption() if any(suite.scratch.glob("card/*/*/*/*/result.json")) else ""
    return "\n".join([caption, "", *rows]), sound


def update_manual(device: str, table: str) -> None:
    """Each kind of device has its own place."""
    start, end = f"<!-- suite {device} -->\n", "\n<!-- end -->"
    text = MANUAL.read_text("utf-8")
    before, found, rest = text.partition(start)
    if not found:
        sys.exit(
            f"{MANUAL} has no place for device={device}. Add {start.strip()} and {end.strip()}."
        )
    MANUAL.write_text(before + start + table + rest[rest.index(end) :], "utf-8")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--device", choices=("cpu", "cuda", "mps"), help="else as device=auto")
    options.add_argument("--output", type=Path, default=Path("runs/suite.md"), help="the table")
    options.add_argument("--docs", action="store_true", help="also put it into docs/speed.md")
    options.add_argument(
        "--steps",
        nargs="+",
        choices=STEPS,
        default=STEPS,
        help="for example, those that a slow host had no time for",
    )
    given = options.parse_args()
    given.output.parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp()
    # Compiling is timed with empty caches.
    caches = ("DENTSEG_CACHE", "HF_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    os.environ |= {name: f"{folder}/{name}" for name in caches} | {"HF_HUB_OFFLINE": "1"}
    try:
        table, sound = run(suite := Suite(Path(folder), given.device), given.steps)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    given.output.write_text(table + "\n", "utf-8")
    print(f"The table is in {given.output}.")
    if given.docs and sound:
        update_manual(suite.device, table)
    sys.exit(not sound)
