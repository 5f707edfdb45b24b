"""Take the manual's pictures of the report and the review page, from what `make demo` wrote.

python scripts/manual_pictures.py [DEMO_RUNS NUMBERING_RUNS]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from dentseg.cli.main import main
from dentseg.data.phantoms import numbered_panoramics, phantom_folder

DOCS = Path(__file__).parents[1] / "docs"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    *["--no-sandbox"] * (os.geteuid() == 0),
]


def keep(picture, name, width):
    with Image.open(picture) as image:
        image.thumbnail((width, width))
        image.convert("RGB").quantize(256).save(DOCS / name, optimize=True)


def screenshot(page, name, width, height):
    with tempfile.TemporaryDirectory() as scratch:
        own = [f"--user-data-dir={scratch}", f"--screenshot={scratch}/page.png"]
        size = [f"--window-size={width},{height}", "--virtual-time-budget=2000"]
        command = [shutil.which("chromium"), *FLAGS, *own, *size, page.resolve().as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        keep(f"{scratch}/page.png", name, width)


demo, numbering = map(Path, sys.argv[1:] or ["runs/demo", "runs/demo-numbering"])
screenshot(demo / "report/report.html", "report.png", 1120, 760)
keep(demo / "report/figures/paired-differences.png", "paired-differences.png", 1100)
with tempfile.TemporaryDirectory() as output:
    (model,) = numbering.glob("*/instance-*")
    images = phantom_folder(numbered_panoramics, 40) / "images"
    main(["predict", f"model={model}", f"input={images}", f"output={output}"])
    screenshot(Path(output, "review.html"), "review.png", 1280, 760)
