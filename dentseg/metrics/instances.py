"""Match predicted instances to true ones, by their IoUs: truth in rows, predictions in columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

MATCHING_IOU = 0.5
COCO_IOUS, COCO_RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
COCO_MOST = 100  # detections of one class in one image


def within_labels(ious: np.ndarray, true: Sequence[str], predicted: Sequence[str]) -> np.ndarray:
    """With zero for each pair whose labels differ."""
    return np.asarray(ious * (np.array(true, str)[:, None] == np.array(predicted, str)))


def matches(ious: np.ndarray) -> list[tuple[int, int]]:
    """The pairs above an IoU of a half. Where masks overlap, the best pair comes first."""
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(ious > MATCHING_IOU).tolist(), key=lambda p: -ious[*p]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return list(pairs.items())


@dataclass(frozen=True)
class Detections:
    """One class in one image, as COCO's average precision needs it."""

    label: str
    true: int
    scores: np.ndarray  # highest first
    hits: np.ndarray  # detections × COCO_IOUS


def detections(
    ious: np.ndarray, true: Sequence[str], predicted: Sequence[str], scores: Sequence[float]
) -> list[Detections]:
    """By falling score, each prediction takes the best true instance that is still free."""
    found, order = [], np.argsort(np.negative(scores), kind="stable")
    for label in dict.fromkeys([*true, *predicted]):
        columns = [column for column in order if predicted[column] == label][:COCO_MOST]
        own = ious[[name == label for name in true]]
        free = np.ones((len(COCO_IOUS), len(own)), bool)
        hits = np.zeros((len(columns), len(COCO_IOUS)), bool)
        for hit, column in zip(hits, columns if len(own) else (), strict=False):
            left = own[:, column] * free
            hit[:] = left.max(1) >= COCO_IOUS
            free[hit, left.argmax(1)[hit]] = False
        found.append(Detections(label, len(own), np.take(scores, columns), hits))
    return found


def average_precisions(found: Iterable[Detections]) -> dict[str, np.ndarray]:
    """For each class that has a true instance, its AP at each of COCO_IOUS."""
    by_class = defaultdict(list)
    for one in found:
        by_class[one.label].append(one)
    return {
        label: _average_precision(parts, true)
        for label, parts in by_class.items()
        if (true := sum(part.true for part in parts))
    }


def _average_precision(parts: Sequence[Detections], true: int) -> np.ndarray:
    order = np.argsort(-np.concatenate([part.scores for part in parts]), kind="stable")
    right = np.concatenate([part.hits for part in parts])[order].cumsum(0).T
    precision = np.c_[right / np.arange(1, len(order) + 1), np.zeros(len(right))]
    best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return np.array(
        [
            best[np.searchsorted(counts / true, COCO_RECALLS)].mean()
            for best, counts in zip(best_from_here, right, strict=True)
        ]
    )
