"""A mouth as the 8-bit layers that are resized, augmented and learnt."""

from functools import partial

import cv2
import numpy as np

from dentseg.data.cases import Pixels
from dentseg.data.targets import LabelSet
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import NUMBERS
from dentseg.files import digest

ID_LAYERS = 2  # the last: which of the image's teeth a pixel is of, and its number's index, from 1
RIM = 1 / 400  # of the image's width: ids reach that far past a tooth, as predictions may


def as_layers(mouth: Mouth, labels: LabelSet) -> Pixels:
    """The coverage of each finding and of the teeth, and then the ids."""
    key = digest([mouth.digest(), labels.names])
    return Pixels("layers", mouth.size, partial(_layers, mouth, labels), key)


def mirror_labels(layers: list[np.ndarray], labels: LabelSet) -> list[np.ndarray]:
    """Swap left and right in the findings and the tooth numbers of already flipped `layers`."""
    *findings, teeth, instance_ids, numbers = layers
    order = labels.mirror_order
    number_count = len(NUMBERS)
    lookup_table = np.zeros(256, np.uint8)
    lookup_table[1 : number_count + 1] = np.add(order[:number_count], 1)
    swapped_findings = [findings[index - number_count] for index in order[number_count:]]
    return [*swapped_findings, teeth, instance_ids, cv2.LUT(numbers, lookup_table)]


def _layers(mouth: Mouth, labels: LabelSet) -> np.ndarray:
    owners = mouth.tooth_map().astype(np.uint8)
    masks = np.array([*map(mouth.mask, labels.names[len(NUMBERS) :]), owners > 0])
    reach = 2 * round(RIM * mouth.size[0]) + 1
    owners = np.where(owners, owners, cv2.dilate(owners, np.ones((reach, reach))))
    numbers = np.array([0, *(NUMBERS.index(tooth.label) + 1 for tooth in mouth.teeth)], np.uint8)
    return np.concatenate([masks * np.uint8(255), [owners, numbers[owners]]])
