"""Drawn stand-ins for real data, saved as an ordinary data folder in the cache."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from dentseg.data.cache import cache_root
from dentseg.data.discovery.folders import all_files
from dentseg.data.formats.picture_masks import write_mask
from dentseg.data.formats.tables import write_table
from dentseg.data.phantoms.panoramic import RESTORATIONS, draw_regions, draw_shapes
from dentseg.data.phantoms.slices import draw_tooth
from dentseg.data.sources import SYNTHETIC_MARK
from dentseg.files import digest, file_digest, write_json

SLICES_A_TOOTH = 3
LabelRows = list[dict[str, object]]


def phantom_folder(write: Callable[[Path, int], LabelRows], count: int) -> Path:
    """The folder that `write` fills with `count` cases, drawn on first use."""
    root = cache_root() / f"{write.__name__}-{count}" / "phantoms"
    (root / "images").mkdir(parents=True, exist_ok=True)
    with FileLock(root.parent / "lock"):
        mark = root / SYNTHETIC_MARK
        if not mark.exists() or mark.read_bytes() != _contents(root):
            shutil.rmtree(root)
            (root / "images").mkdir(parents=True)
            write_table(root / "labels.csv", write(root, count))
            mark.write_bytes(_contents(root))
    return root


def _contents(root: Path) -> bytes:
    """A digest of the files, by which damage to the cache shows."""
    return digest(
        [(p.relative_to(root).as_posix(), file_digest(p)) for p in all_files(root)]
    ).encode()


def panoramics(root: Path, count: int) -> LabelRows:
    """Each with a mask of its teeth, and its restoration as its class."""
    return _write_panoramics(root, count, {"tooth": "masks"})


def labelled_panoramics(root: Path, count: int) -> LabelRows:
    """The same images, with a folder of masks for the teeth and for each restoration."""
    return _write_panoramics(root, count, {n: f"masks/{n}" for n in ("tooth", *RESTORATIONS)})


def numbered_panoramics(root: Path, count: int) -> LabelRows:
    """With LabelMe's outlines of the numbered teeth and restorations. Every fourth is a child's."""
    rows: LabelRows = []
    for index in range(count):
        name, restoration = f"phantom-{index:03}", RESTORATIONS[index % len(RESTORATIONS)]
        image, drawn = draw_shapes(np.random.default_rng(index), restoration, index % 4 == 3)
        Image.fromarray(image).save(root / "images" / f"{name}.png", compress_level=1)
        shapes = [
            {"label": label, "points": outline.round().tolist(), "group_id": group}
            for group, (label, outlines) in enumerate(drawn)
            for outline in outlines
        ]
        file = {"shapes": shapes, "imageHeight": image.shape[0], "imageWidth": image.shape[1]}
        write_json(root / "annotations" / f"{name}.json", file, durable=False)
        rows.append({"image": name, "label": restoration})
    return rows


def _write_panoramics(root: Path, count: int, folders: dict[str, str]) -> LabelRows:
    rows: LabelRows = []
    for index in range(count):
        name, restoration = f"phantom-{index:03}", RESTORATIONS[index % len(RESTORATIONS)]
        image, regions = draw_regions(np.random.default_rng(index), restoration)
        Image.fromarray(image).save(root / "images" / f"{name}.png", compress_level=1)
        for region, folder in folders.items():
            write_mask(root / folder / f"{name}.png", regions[region])
        rows.append({"image": name, "label": restoration})
    return rows


def tooth_slices(root: Path, count: int) -> LabelRows:
    """`count` teeth, each with a few slices and one ICDAS grade."""
    rows: LabelRows = []
    for index in range(count):
        tooth, grade = f"tooth-{index:03}", index % 5
        slices = draw_tooth(np.random.default_rng(index), grade, SLICES_A_TOOTH)
        for position, (image, _) in enumerate(slices):
            Image.fromarray(image).save(root / "images" / f"{tooth}-{position}.png")
            rows.append({"image": f"{tooth}-{position}", "label": grade, "tooth": tooth})
    return rows
