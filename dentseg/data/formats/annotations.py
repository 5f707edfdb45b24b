"""Annotation files of any known format, read as labelled regions."""

import json
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from dentseg.data.formats.coco import parse_coco
from dentseg.data.formats.decoding import MAX_VOXELS, decoding, require_size
from dentseg.data.formats.labelme import parse_labelme
from dentseg.data.formats.shapes import MAX_SHAPES, Annotation, Shape, annotation_bytes
from dentseg.data.formats.supervisely import parse_supervisely
from dentseg.data.formats.tufts import parse_tufts
from dentseg.data.formats.yolo import parse_yolo
from dentseg.data.resize import Size
from dentseg.data.targets import Instance, Instances
from dentseg.errors import UserError
from dentseg.files import file_state

EXPORT_ADVICE = "Export the annotations as COCO, or the masks as PNG."


def read_collection(path: Path) -> dict[str, Annotation]:
    """A COCO or Tufts file's annotations, by the images' file names; none for other JSON."""
    with decoding(path):
        return _parse_collection(path, file_state(path))


def read_annotation(path: Path, entry: str | None = None) -> Annotation:
    """`entry` is an image's file name in a collection; the other formats have a file an image."""
    with decoding(path):
        if entry is not None:
            return read_collection(path)[entry]
        if path.suffix.lower() == ".txt":
            return parse_yolo(annotation_bytes(path).decode("utf-8-sig"))
        file = json.loads(annotation_bytes(path))
        if isinstance(file, dict) and "shapes" in file:
            return parse_labelme(file)
        if isinstance(file, dict) and "objects" in file:
            return parse_supervisely(file)
    raise UserError(f"{path} is not a COCO, LabelMe or Supervisely file. {EXPORT_ADVICE}")


def draw_annotation(
    path: Path, entry: str | None, wanted: Collection[str] | None, image_size: Callable[[], Size]
) -> Instances:
    """A region for each shape of the wanted labels, or of all."""
    annotation, regions = read_annotation(path, entry), list[Instance]()
    groups: dict[tuple[str, str], int] = {}  # each one's position among the regions
    size = annotation.size or image_size()
    with decoding(path):
        require_size(path, *size)
        try:
            if len(annotation.shapes) > MAX_SHAPES:
                raise ValueError(f"it is over the limit of {MAX_SHAPES:,} shapes")
            for label, shape in annotation.shapes:
                if label == annotation.eraser:
                    erased = annotation.draw(shape, size) != 0
                    regions = [replace(r, mask=r.mask & ~erased[r.window]) for r in regions]
                elif wanted is None or label in wanted:
                    mask, position = annotation.draw(shape, size), len(regions)
                    group = shape.get(annotation.group_key) if annotation.group_key else None
                    if group is not None:
                        position = groups.setdefault((label, str(group)), position)
                    if earlier := regions[position : position + 1]:
                        mask = Instances(size, earlier).mask() | (mask != 0)
                    regions[position : position + 1] = [
                        Instance.cropped(label, mask, _score(shape))
                    ]
                if sum(region.mask.size for region in regions) > MAX_VOXELS:
                    raise ValueError(
                        f"its shapes are over the limit of {MAX_VOXELS // 10**6} megapixels"
                    )
        except (ValueError, TypeError) as error:
            image = f", image {entry}" if entry else ""
            raise UserError(f"{path}{image}: {error}. Correct it, or export it again.") from error
    return Instances(size, regions, "drawn from shapes")


def _score(shape: Shape) -> float:
    """A tool's confidence. NaN if it is no number, which matters only for predictions."""
    stated = shape.get("score") if isinstance(shape, dict) else None
    try:
        return 1.0 if stated is None else float(stated)
    except (OverflowError, TypeError, ValueError):
        return math.nan


@lru_cache(maxsize=4)
def _parse_collection(path: Path, _state: object) -> dict[str, Annotation]:
    content = annotation_bytes(path)
    # Looking for a key first spares parsing each of a thousand files that hold one image.
    if not any(key in content.replace(b"\0", b"") for key in (b'"annotations"', b'"External ID"')):
        return {}
    file = json.loads(content)
    if isinstance(file, dict) and {"images", "annotations"} <= file.keys():
        return parse_coco(path, file)
    if isinstance(file, list) and all("External ID" in record for record in file):
        return parse_tufts(file)
    return {}
