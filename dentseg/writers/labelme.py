"""Masks as LabelMe's polygons."""

import os
from dataclasses import dataclass

from dentseg.data.teeth.notation import Notation, in_notation
from dentseg.files import write_json
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder
from dentseg.writers.outlines import shapes


@dataclass
class LabelMeWriter(Writer):
    """`annotations/<case>.json`, with a polygon for each tooth, or each connected region."""

    notation: Notation = "fdi"

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        case, (height, width) = predicted.case, predicted.image.shape
        plain: dict[str, object] = {"group_id": None, "shape_type": "polygon", "flags": {}}
        drawn = [
            {"label": in_notation(label, self.notation), "points": polygon.tolist(), **plain}
            | ({} if score is None else {"score": score})
            for label, polygon, score in shapes(predicted, corners=False)
        ]
        with output.writing(f"annotations/{case.name}.json", case.image) as path:
            file = {
                "version": "5.5.0",
                "flags": {},
                "shapes": drawn,
                "imagePath": os.path.relpath(case.image, path.parent),
                "imageData": None,
                "imageHeight": height,
                "imageWidth": width,
            }
            write_json(path, file)
