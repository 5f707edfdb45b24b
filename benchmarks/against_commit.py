"""One `train` command in this checkout and at an earlier commit, in turn, from start to exit.

python benchmarks/against_commit.py 5e1eaf5 encoder=efficientnet-b0 fold=2 data.root=DIR
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from common import parser, seconds

CHECKOUT = Path(__file__).resolve().parents[1]


def extract_commit(commit: str, directory: Path) -> Path:
    """Write the files of `commit` to `directory`, and return it."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")
    return directory


def train(code: Path, scratch: Path, settings: list[str]) -> tuple[float, dict, list[bytes]]:
    """With an empty cache. Returns the time, the metrics and the stored model's weights."""
    command = [sys.executable, str(code / "train.py"), *settings, f"runs={scratch / 'runs'}"]
    environment = os.environ | {"DENTSEG_CACHE": str(scratch / "cache")}
    taken = seconds(
        lambda: subprocess.run(command, env=environment, check=True, capture_output=True), 1, False
    )
    (result,) = scratch.glob("runs/*/*/*/*/result.json")
    weights = [path.read_bytes() for path in result.parent.glob("model/*.safetensors")]
    return taken, json.loads(result.read_text())["metrics"], weights


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=1)
    options.add_argument("commit")
    options.add_argument("settings", nargs="*", help="as for train.py, for one fold")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        earlier_checkout = extract_commit(given.commit, Path(folder, "code"))
        sides = {given.commit: earlier_checkout, "checkout": CHECKOUT}
        times, weights = {title: [] for title in sides}, {}
        for turn in range(given.rounds):
            # Each side goes first in turn, so that a machine that drifts favours neither.
            for title in list(sides)[:: -1 if turn % 2 else 1]:
                scratch = Path(tempfile.mkdtemp(dir=folder))
                taken, metrics, weights[title] = train(sides[title], scratch, given.settings)
                times[title].append(taken)
                name, score = next(iter(metrics.items()))
                print(f"{title:10}{taken:8.1f} s  {name} {score:.6f}", flush=True)
        before, now = map(statistics.mean, times.values())
        same = weights[given.commit] == weights["checkout"]
        print(f"time ratio {now / before:.3f}; the weights {'are identical' if same else 'differ'}")
