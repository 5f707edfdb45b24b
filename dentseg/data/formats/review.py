"""The file that review.html downloads: all decisions, and COCO for the accepted cases."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dentseg.data.formats.decoding import decoding
from dentseg.data.formats.shapes import annotation_bytes
from dentseg.errors import UserError

REVIEW_KEY = "dentseg_review"
DECISIONS = ("accepted", "rejected")


@dataclass(frozen=True)
class Decision:
    """What the reader made of one case."""

    case: str
    file: str  # its `file_name` in the COCO part
    sha256: str  # of that file
    accepted: bool
    label: str | None  # for a classifier's case
    several: bool  # whether that lists findings
    corrects: bool  # whether she changed a number, or removed a tooth
    path: Path  # of the review, and when it was downloaded
    saved: str
    undrawn: list[str]  # teeth that she marked as present, and that have no outline


def is_review(path: Path) -> bool:
    """By its first key, since browsers number the names of downloads."""
    if path.suffix.lower() == ".json":
        with suppress(OSError), path.open("rb") as file:
            return REVIEW_KEY.encode() in file.read(200)
    return False


def read_review(path: Path) -> list[Decision]:
    """Its decisions. The shapes are read as COCO."""
    with decoding(path):
        content = json.loads(annotation_bytes(path))
        if not isinstance(content, dict) or content.get(REVIEW_KEY) != 1:
            raise UserError(f"{path} is not a file that review.html of this release downloads.")
        decisions = []
        for one in content["decisions"]:
            texts = [one["case"], one["file_name"], one["sha256"], one.get("label") or ""]
            undrawn = one.get("undrawn", [])
            if not all(isinstance(text, str) for text in texts + undrawn):
                raise ValueError("a name in it is no text")
            if one["decision"] not in DECISIONS:
                raise ValueError("a decision is neither accepted nor rejected")
            name, file, sha256, label = texts
            accepted = one["decision"] == "accepted"
            flags = bool(one.get("several")), bool(one.get("corrected"))
            place = path, str(content.get("saved", ""))
            decisions.append(
                Decision(name, file, sha256, accepted, label or None, *flags, *place, undrawn)
            )
        return decisions
