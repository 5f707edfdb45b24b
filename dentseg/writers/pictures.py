"""Masks and probabilities as PNG, and overlays as JPEG."""

import numpy as np

from dentseg.data.formats.picture_masks import write_mask, write_predicted_values
from dentseg.data.overlays import as_jpeg, paint, paint_classes, with_legend
from dentseg.data.resize import size_of
from dentseg.data.targets import channels, folder_for
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder


class MaskWriter(Writer):
    """`masks/<case>.png`, or for several classes `masks/<class>/<case>.png`."""

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        names = predicted.labels.mask_files(predicted.case.name)
        for name, mask in zip(names, channels(predicted.prediction.mask), strict=True):
            with output.writing(f"masks/{name}", predicted.case.image) as path:
                write_mask(path, mask, predicted=True)


class OverlayWriter(Writer):
    """`overlays/<case>.jpg`. Several classes get a colour each, and a legend."""

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        image, mask, labels = predicted.image, predicted.prediction.mask, predicted.labels
        if labels.is_binary:
            overlay = paint(image, mask)
        else:
            overlay = with_legend(paint_classes(image, mask), labels.names)
        with output.writing(f"overlays/{predicted.case.name}.jpg", predicted.case.image) as path:
            path.write_bytes(as_jpeg(overlay))


class ProbabilityWriter(Writer):
    """`probabilities/<case>.png`, or one in a folder for each class. 255 stands for 1."""

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        case, labels = predicted.case, predicted.labels
        maps = predicted.prediction.probability_maps(labels, size_of(predicted.image))
        for name, values in maps.items():
            folder = "probabilities" + f"/{folder_for(name)}" * (not labels.is_binary)
            with output.writing(f"{folder}/{case.name}.png", case.image) as path:
                write_predicted_values(path, np.rint(255 * values.clip(0, 1)).astype(np.uint8))
