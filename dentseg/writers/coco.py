"""Masks as COCO's polygons."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dentseg.data.targets import LabelSet
from dentseg.data.teeth.notation import Notation, in_notation
from dentseg.files import write_json
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder
from dentseg.writers.outlines import Shape, shapes

CocoImage = tuple[dict[str, Any], list[Shape]]


@dataclass
class CocoWriter(Writer):
    """`annotations/coco.json`, with a category for each class."""

    labels: LabelSet
    notation: Notation = "fdi"
    summary_file = "annotations/coco.json"

    def write(self, predicted: PredictedCase, output: OutputFolder) -> CocoImage:
        height, width = predicted.image.shape
        return {"file_name": predicted.file_name, "height": height, "width": width}, shapes(
            predicted, corners=True
        )

    def write_summary(self, parts: Sequence[CocoImage], path: Path) -> None:
        found = [(i, *shape) for i, (_, drawn) in enumerate(parts, 1) for shape in drawn]
        annotations = [
            {
                "id": number,
                "image_id": image,
                "category_id": self.labels.names.index(label) + 1,
                "segmentation": [polygon.ravel().tolist()],
                "area": cv2.contourArea(polygon),
                "bbox": [*polygon.min(0).tolist(), *np.ptp(polygon, axis=0).tolist()],
                "iscrowd": 0,
                **({} if score is None else {"score": score}),
            }
            for number, (image, label, polygon, score) in enumerate(found, 1)
        ]
        images = [{"id": number, **image} for number, (image, _) in enumerate(parts, 1)]
        categories = [
            {"id": i, "name": in_notation(name, self.notation)}
            for i, name in enumerate(self.labels.names, 1)
        ]
        write_json(path, {"images": images, "annotations": annotations, "categories": categories})
