"""Write the review page: a list of all cases, and a file for each that is loaded when it is shown.

A page that is opened from disk may load scripts and no other data, so each case's file is one.
"""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from dentseg.data.formats.coco import run_lengths
from dentseg.data.formats.review import REVIEW_KEY
from dentseg.data.overlays import class_colour
from dentseg.data.resize import fit_within, resize, size_of
from dentseg.data.targets import LabelSet
from dentseg.data.teeth.notation import NUMBERS, PERMANENT, PRIMARY, Notation, in_notation, is_tooth
from dentseg.files import digest, file_digest
from dentseg.methods import Classification, Segmentation
from dentseg.methods.numbering.prediction import Numbering
from dentseg.methods.predictions import FindingProbabilities
from dentseg.writers.base import PredictedCase
from dentseg.writers.folder import OutputFolder
from dentseg.writers.outlines import shapes

PAGE_FILE, ASSETS = "review.html", Path(__file__).parent
LARGEST_SIDE, JPEG_QUALITY = 2400, 85
LISTED = re.compile(r'<script id="data" type="application/json">(.*?)</script>')
PARTS = ("page.css", "viewer.js", "decisions.js", "page.js")
ORDER = {"rejected": 0, "doubtful": 1}


@dataclass(frozen=True)
class ReviewPage:
    """`review.html`, and `review/` beside it."""

    output: OutputFolder
    labels: LabelSet
    notation: Notation

    def require_free(self) -> None:
        self.output.require_free(PAGE_FILE, None)

    def write_case(self, predicted: PredictedCase) -> dict[str, Any]:
        """Returns its entry in the list."""
        case, found, image = predicted.case, predicted.prediction, predicted.image
        size = size_of(image)
        answer: dict[str, Any] = {"shapes": [], "sha256": file_digest(case.image)}
        if isinstance(found, Segmentation | Numbering):
            drawn = shapes(predicted, corners=True)
            answer["shapes"] = [[label, one.ravel().tolist(), score] for label, one, score in drawn]
            # Outlines are only shown. What is accepted is the mask itself.
            answer["masks"] = [[one.label, run_lengths(one, size)] for one in predicted.regions]
        if isinstance(found, Numbering):
            answer["chart"] = {row["tooth"]: row for row in found.chart()}
        if isinstance(found, Classification):
            answer["probabilities"] = found.probabilities
            answer |= {"label": found.label, "several": isinstance(found, FindingProbabilities)}
        # Decisions are kept under this, so they lapse when the image or the prediction changes.
        stamp = digest([case.name, answer])[:20]
        if max(image.shape) > LARGEST_SIDE:
            image = resize(image, fit_within(size, LARGEST_SIDE))
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        content = answer | {"stamp": stamp, "file": predicted.file_name, "size": size}
        content["jpeg"] = base64.b64encode(jpeg.data).decode()
        with self.output.writing(case_file(case.name), case.image) as path:
            path.write_text(f"caseLoaded({_as_script(content)});\n", encoding="ascii")
        return {"case": case.name, "stamp": stamp, **found.verdict.as_row()}

    def write(self, entries: Sequence[dict[str, Any]]) -> Path:
        """It keeps the cases of other inputs that went into the same folder."""
        path, earlier = self.output.folder / PAGE_FILE, []
        if path.exists() and (listed := LISTED.search(path.read_text("utf-8"))):
            earlier = json.loads(listed[1])["cases"]
        cases = {entry["case"]: entry for entry in [*earlier, *entries]}.values()
        classes = [name for name in self.labels.names if not is_tooth(name)]
        data = {
            "key": REVIEW_KEY,
            "cases": sorted(cases, key=_trust),
            "colours": [[name, class_colour(index)] for index, name in enumerate(classes)],
            "names": [[number, in_notation(number, self.notation)] for number in NUMBERS],
            "arches": [PERMANENT[:16], PRIMARY[:10], PRIMARY[:9:-1], PERMANENT[:15:-1]],
        }
        parts = {name: (ASSETS / name).read_text("utf-8") for name in PARTS}
        parts["data"] = _as_script(data)
        template = (ASSETS / "page.html").read_text("utf-8")
        with self.output.writing(PAGE_FILE, None) as scratch:
            page = re.sub(r"/\* insert (\S+) \*/", lambda found: parts[found[1]], template)
            scratch.write_text(page, encoding="utf-8")
        return path


def case_file(case: str) -> str:
    """Within the output folder."""
    return f"review/{case}.js"


def _trust(entry: dict[str, Any]) -> tuple[int, float]:
    return ORDER.get(entry["status"], len(ORDER)), entry["quality"] or 0


def _as_script(content: object) -> str:
    """JSON that no user's text can end a script with."""
    return json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
