"""The list of what `predict` wrote into a folder, by which an untouched prediction is known."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from dentseg.data.cases import match_key
from dentseg.data.formats.annotations import read_annotation, read_collection
from dentseg.data.formats.picture_masks import content_digests, prediction_mark
from dentseg.data.formats.shapes import Annotation
from dentseg.errors import UserError
from dentseg.files import digest, file_digest

LEDGER_FILE = ".dentseg-outputs"


class Ledger:
    """A line for each file written: its name and a stamp, ORIGIN:CONTENT.

    ORIGIN is a digest of the input's path with the file's bytes. CONTENT is one of the pixels or
    shapes, which holds when the folder moves or a tool saves the file again. Release 0.1.0 wrote
    only the first. Each image of a COCO file has a line too, as FILE#IMAGE.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._writing = folder, threading.Lock()
        self.stamps: dict[str, set[str]] = defaultdict(set)
        with suppress(FileNotFoundError):
            for line in (folder / LEDGER_FILE).read_text("utf-8").splitlines():
                with suppress(ValueError):  # a line that a crash cut short
                    for name, stamp in json.loads(line).items():
                        self.stamps[name].update(stamp.split(":"))

    def predicted(self, paths: Iterable[Path]) -> set[Path]:
        """Those that `predict` wrote, whether or not they were edited since."""
        return {path for path in paths if self._stamps_of(path) or prediction_mark(path)}

    def add(self, name: str, source: Path, written: Path) -> None:
        """Before the file takes its name, so that no kill leaves a prediction unlisted."""
        content = prediction_mark(written) or _labelme_digest(written)
        content = file_digest(written) if written.suffix in (".csv", ".html") else content
        lines = {name: f"{_origin(source, file_digest(written))}:{content[:24]}"}
        images = read_collection(written) if written.suffix == ".json" else {}
        lines |= {f"{name}#{image}": _shapes_digest(shapes) for image, shapes in images.items()}
        with self._writing, (self.folder / LEDGER_FILE).open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(lines)}")  # the line before may have been cut short

    def made_from(self, name: str, source: Path | None) -> bool:
        """Whether the file is a prediction for that input, or for any, and unchanged since."""
        content = file_digest(self.folder / name)
        return (_origin(source, content) if source else content[:24]) in self.stamps.get(name, ())

    def is_untouched(self, path: Path, entry: str | None, image: Path) -> bool:
        """Whether a mask file, or one image's `entry` in it, is still as it was predicted."""
        if entry and (stamps := self._stamps_of(path, f"#{entry}")):
            return _shapes_digest(read_collection(path)[entry]) in stamps
        stamps, content = self._stamps_of(path), file_digest(path)
        if any(_origin(source, content) in stamps for source in (image, *image.parents)):
            return True
        if path.suffix.lower() == ".json":
            return _labelme_digest(path) in stamps - {""}
        with suppress(UserError):  # named when it is read
            mark = prediction_mark(path)
            return any(now[:24] in stamps or now == mark for now in content_digests(path))
        return False

    @cached_property
    def _in_any_case(self) -> dict[str, set[str]]:
        return {match_key(name): stamps for name, stamps in self.stamps.items()}

    def _stamps_of(self, path: Path, entry: str = "") -> set[str]:
        name = path.relative_to(self.folder).as_posix() + entry
        return self._in_any_case.get(match_key(name), set())


def _labelme_digest(path: Path) -> str:
    """Empty for any other file."""
    with suppress(UserError):
        if path.suffix.lower() == ".json" and not read_collection(path):
            return _shapes_digest(read_annotation(path))
    return ""


def _origin(source: Path, content: str) -> str:
    return digest([str(source.resolve()), content])[:24]


def _shapes_digest(annotation: Annotation) -> str:
    """The same after an annotation tool has saved the shapes unchanged, in any order."""
    outlines = []
    for label, shape in annotation.shapes:
        parts = shape.get("segmentation") or shape.get("points")
        with suppress(TypeError, ValueError):  # run lengths are no prediction of ours
            parts = [np.round(np.array(part, float), 1).tolist() for part in parts]
        outlines.append(json.dumps([label, parts]))
    return digest(sorted(outlines))[:24]
