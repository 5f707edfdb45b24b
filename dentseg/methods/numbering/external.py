"""Score another tool's numbered teeth, Mask R-CNN's for one, on the same folds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dentseg.data.cases import Pixels, match_key
from dentseg.data.checks.numbers import error_of_set
from dentseg.data.discovery.folders import all_files, child
from dentseg.data.discovery.label_names import find_labels
from dentseg.data.discovery.pairing import NamedMask, annotation_files, mask_files
from dentseg.data.discovery.tooth_numbers import NumberingRules
from dentseg.data.formats.annotations import read_collection
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import Notation, require_pairs
from dentseg.errors import UserError, shortlist
from dentseg.methods.external import ExternalFiles
from dentseg.methods.numbering.prediction import Numberer, Numbering
from dentseg.metrics.instances import MATCHING_IOU
from dentseg.parallel import thread_map
from dentseg.settings import Text
from dentseg.terminal import say

SPARE_TO_NOTE, SPARE_TO_REFUSE = 0.1, 0.4  # of the teeth


@dataclass
class ExternalNumbering(ExternalFiles, Numberer):
    """Its labels are read as the truth's are. A shape's `score` ranks it for average precision."""

    notation: Notation = "fdi"
    swap_quadrants: list[int] = field(default_factory=list)
    teeth_labels: list[Text] = field(default_factory=list)
    regions: list[Text] | None = None
    min_score: float | None = None  # a shape below it counts for average precision only

    def list_files(self) -> list[NamedMask]:
        require_pairs(self.swap_quadrants)
        if self.path.is_dir():
            # A folder that `predict` wrote also has overlays and charts.
            folder = child(self.path, ["annotations", "numbers"]) or self.path
            return mask_files(all_files(folder), folder)
        if not (self.path.is_file() and read_collection(self.path)):
            raise UserError(
                f"method.masks={self.masks} is neither a folder nor a COCO file with images, "
                "categories and annotations. A bare list of results names no files or teeth, so "
                "put it in such a file as its annotations."
            )
        return annotation_files([self.path], self.path.parent)

    def check(self, images: Sequence[Pixels]) -> None:
        classes = self.classes
        if unscored := [name for name in classes if name not in self.label_set.names]:
            say(
                f"The data have no such findings, so these are not scored: {shortlist(unscored)}. "
                "To give them the data's names, set method.regions=[NAME=PATTERN]."
            )
        super().check(images)
        found = thread_map(lambda image: self.number(image).mouth.turned(image.flipped), images)
        mouths = {image.name: mouth for image, mouth in zip(images, found, strict=True)}
        spare = _spare_share(list(mouths.values())) if self.min_score is None else 0
        advice = (
            f"{spare:.0%} of the teeth are duplicates or have a score under 0.1, as in a file that "
            "was written for AP. Set the score at which the tool is meant to be used, such as "
            "method.min_score=0.5, without looking at the results. AP still counts every shape."
        )
        if spare > SPARE_TO_REFUSE:
            raise self._refusal(advice)
        if spare > SPARE_TO_NOTE:
            say(advice)
        # The wrong side may be the tool's real mistake, which must be possible to score.
        if error := error_of_set(mouths, self.notation, self.swap_quadrants):
            say(f"Warning: {self._refusal(error)} They are scored as they are.")

    def number(self, image: Pixels) -> Numbering:
        file = self.file_of(image)
        mouth = Mouth.read(replace(file, classes=self.classes))
        self.require_size(file, mouth.size, image)
        if not all(math.isfinite(item.score) for item in mouth.items):
            raise UserError(f"{file.path} gives {image.name} a score that is no number.")
        least = -math.inf if self.min_score is None else self.min_score
        kept = replace(mouth, items=[item for item in mouth.items if item.score >= least])
        return Numbering(kept, weak=[item for item in mouth.items if item.score < least])

    def predict(self, image: Pixels) -> Numbering:
        """Its shapes lie on the image as it is stored, so nothing is flipped."""
        return replace(self.number(image), spacing=image.spacing, flipped=image.flipped)

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """The tool's labels for each number and finding."""
        root = self.path if self.path.is_dir() else self.path.parent
        found = find_labels([file for _, file in self.files], root, by_value=True)
        found.refuse_void()
        rules = NumberingRules(self.notation, self.swap_quadrants, self.teeth_labels, self.regions)
        try:
            picked = rules.pick(found) if found.names else {}
        except UserError as error:
            raise self._refusal(str(error)) from error
        spelling = {match_key(name): name for name in self.label_set.names}
        return {spelling.get(match_key(name), name): labels for name, labels in picked.items()}

    def _refusal(self, message: str) -> UserError:
        message = re.sub(
            r"data\.(?=notation|swap_quadrants|teeth_labels|regions)", "method.", message
        )
        return UserError(f"In method.masks={self.masks}: {message}")


def _spare_share(mouths: Sequence[Mouth]) -> float:
    """Of the teeth, those that lie on one with a higher score, or score next to nothing."""
    spare, total = 0, 0
    for teeth in (Mouth(mouth.size, mouth.teeth) for mouth in mouths):
        scores = np.array([tooth.score for tooth in teeth.items])
        outdone = ((teeth.ious(teeth) > MATCHING_IOU) & (scores > scores[:, None])).any(1)
        spare, total = spare + int((outdone | (scores < 0.1)).sum()), total + len(scores)
    return spare / max(total, 1)
