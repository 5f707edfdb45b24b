"""From maps to teeth: pixels vote for centres, and each tooth then gets a number of its own.

Stored models predict with the constants here, so another value needs a setting.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from dentseg.data.resize import size_of
from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS
from dentseg.methods.numbering.maps import CROP_UNITS, ToothMaps, pixel_centres, sigmoid

CELLS = 4  # of the votes' histogram, in each of CROP_UNITS
VOTE_BLUR, PEAK_REACH = 1.3, 2  # in cells
SMALLEST_TOOTH, SMALLEST_FINDING = 0.0006, 0.00015  # of the crop; a usual tooth is 0.009
FRAGMENT = 0.3  # of the image's median tooth
WEAKEST_PEAK = 0.3  # of the height that the smallest tooth's votes would have, if all agreed
# Two peaks are one tooth if they are this near, in CROP_UNITS, and this alike in their numbers.
NEAR, ALIKE = 1.5, 0.5
MOST_CANDIDATES = 100
LEAST_PROBABILITY = 0.02  # a tooth that no free number fits better is left out


@dataclass(frozen=True)
class Candidate:
    """A tooth that has no number yet. Its score says how sure its outline is."""

    shape: Instance
    numbers: np.ndarray  # a probability for each of NUMBERS


def decode(maps: ToothMaps) -> Mouth:
    """In the standard view. No number comes twice, and each tooth is one region."""
    found = list(_by_votes(maps) if len(maps.offsets) else _by_class(maps))
    least = FRAGMENT * np.median([one.shape.area for one in found] or [0])
    found = [one for one in found if one.shape.area >= least]
    probabilities = np.reshape([one.numbers for one in found], (-1, len(NUMBERS)))
    probabilities = probabilities * [number in maps.known for number in NUMBERS]
    shapes = [one.shape for one in found]
    teeth = [
        replace(shapes[i], label=NUMBERS[n], score=float(shapes[i].score * probabilities[i, n]))
        for i, n in _assignment(probabilities)
    ]
    return Mouth(maps.size, sorted(teeth, key=lambda tooth: tooth.label) + list(_findings(maps)))


def _assignment(probabilities: np.ndarray) -> list[tuple[int, int]]:
    """The likeliest pairs of a tooth and a number, by the Hungarian method."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    gains = np.log(np.maximum(probabilities / LEAST_PROBABILITY, 1))
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return [(row, column) for row, column in zip(rows, columns, strict=True) if gains[row, column]]


def _by_votes(maps: ToothMaps) -> Iterator[Candidate]:
    inside = maps.tooth > 0
    votes = pixel_centres(size_of(inside)) + maps.offsets
    if not len(centres := _peaks(votes[:, inside].T, inside.size)):
        return
    centres, numbers = _merged(centres, votes[:, inside].T, maps.numbers[:, inside].T)
    logits = _enlarged(maps.tooth, maps)
    fine = np.stack([_enlarged(one, maps)[logits > 0] for one in votes], axis=1)
    for index, shape in _shapes(logits, _nearest(fine, centres), maps):
        yield Candidate(shape, numbers[index])


def _by_class(maps: ToothMaps) -> Iterator[Candidate]:
    inside = maps.tooth > 0
    owners = maps.numbers[:, inside].argmax(0)
    if not len(classes := np.unique(owners)):
        return
    numbers = _means(maps.numbers[:, inside].T, owners, len(NUMBERS)) * np.eye(len(NUMBERS))
    logits = _enlarged(maps.tooth, maps)
    fine = np.stack([_enlarged(maps.numbers[index], maps)[logits > 0] for index in classes])
    for index, shape in _shapes(logits, classes[fine.argmax(0)], maps):
        yield Candidate(shape, numbers[index])


def _peaks(votes: np.ndarray, pixels: int) -> np.ndarray:
    """Where the votes gather, in CROP_UNITS."""
    width, height = np.multiply(CROP_UNITS, CELLS)
    x, y = (votes * CELLS).astype(int).clip(0, [width - 1, height - 1]).T
    counts = np.bincount(y * width + x, minlength=width * height).reshape(height, width)
    density = cv2.GaussianBlur(counts / pixels, (0, 0), VOTE_BLUR) * 2 * np.pi * VOTE_BLUR**2
    highest = cv2.dilate(density, np.ones((2 * PEAK_REACH + 1,) * 2))
    rows, columns = np.nonzero((density == highest) & (density > WEAKEST_PEAK * SMALLEST_TOOTH))
    strongest = np.argsort(-density[rows, columns])[:MOST_CANDIDATES]
    centres = (np.c_[columns, rows][strongest].astype(np.float32) + 0.5) / CELLS
    for _ in range(2 * bool(len(centres))):  # off the grid, to the middle of the votes around
        owners = _nearest(votes, centres)
        weights = np.exp(-2 * np.square(votes - centres[owners]).sum(1))
        total = np.bincount(owners, weights, len(centres)) + 1e-6
        for axis in (0, 1):
            shifts = weights * (votes - centres[owners])[:, axis]
            centres[:, axis] += np.bincount(owners, shifts, len(centres)) / total
    return np.asarray(centres)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    reach = np.square(centres).sum(1) / 2
    parts = np.array_split(points, 1 + len(points) // 2048)  # each fits the processor's cache
    return np.concatenate([(part @ centres.T - reach).argmax(1) for part in parts])


def _merged(
    centres: np.ndarray, votes: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With one centre for a tooth whose votes split; and each centre's mean of the `numbers`."""
    while True:
        owners = _nearest(votes, centres)
        means = _means(numbers, owners, len(centres))
        near = np.linalg.norm(centres[:, None] - centres, axis=-1) < NEAR
        likeness = np.triu(np.minimum(means[:, None], means).sum(-1) * near, 1)
        if likeness.max() <= ALIKE:
            return centres, means
        first, second = np.unravel_index(likeness.argmax(), likeness.shape)
        centres[first] = votes[(owners == first) | (owners == second)].mean(0)
        centres = np.delete(centres, second, 0)


def _means(values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    # Not as a matrix product, whose threads go on spinning and slow the network's next pass.
    sums = np.stack([values[owners == index].sum(0) for index in range(count)])
    return np.asarray(sums / np.bincount(owners, minlength=count).clip(1)[:, None])


def _enlarged(values: np.ndarray, maps: ToothMaps) -> np.ndarray:
    """At the window's own size."""
    return cv2.resize(values, (maps.box[1] - maps.box[0]).tolist(), interpolation=cv2.INTER_CUBIC)


def _shapes(
    logits: np.ndarray, owners: np.ndarray, maps: ToothMaps
) -> Iterator[tuple[int, Instance]]:
    """Each owner's largest region, without holes. `owners` has one for each pixel of a tooth."""
    drawn = np.full(logits.shape, -1, np.int8)
    drawn[logits > 0] = owners
    for index in np.flatnonzero(np.bincount(owners) >= SMALLEST_TOOTH * logits.size).tolist():
        own = (drawn == index).view(np.uint8)
        outlines, _ = cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        outline = max(outlines, key=cv2.contourArea)
        left, top, width, height = cv2.boundingRect(outline)
        mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline - (left, top)], (1,)) > 0
        if np.count_nonzero(mask) >= SMALLEST_TOOTH * logits.size:
            yield index, _in_image(Instance("", (left, top, width, height), mask), logits, maps)


def _findings(maps: ToothMaps) -> Iterator[Instance]:
    for name, small in zip(maps.labels.names[len(NUMBERS) :], maps.findings, strict=True):
        if name in maps.known and small.max() > 0:
            logits = _enlarged(small, maps)
            if (whole := Instance.cropped(name, logits > 0)).area:
                parts = (p for p in whole.parts() if p.area >= SMALLEST_FINDING * logits.size)
                yield from (_in_image(part, logits, maps) for part in parts)


def _in_image(shape: Instance, logits: np.ndarray, maps: ToothMaps) -> Instance:
    """Moved out of the window, and scored by its mean probability."""
    left, top = (maps.box[0] + shape.box[:2]).tolist()
    score = float(sigmoid(logits[shape.window][shape.mask]).mean())
    return replace(shape, box=(left, top, *shape.box[2:]), score=score)
