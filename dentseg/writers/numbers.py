"""Numbered teeth as pictures."""

from dataclasses import dataclass

from dentseg.data.formats.picture_masks import write_mask, write_predicted_values
from dentseg.data.overlays import as_jpeg
from dentseg.data.targets import folder_for
from dentseg.data.teeth.notation import NUMBERS, Notation
from dentseg.data.teeth.overlays import paint_mouth
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder


@dataclass
class NumbersWriter(Writer):
    """`numbers/<case>.png` with a value a tooth, and `findings/<finding>/<case>.png`."""

    notation: Notation

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        case, mouth = predicted.case, predicted.prediction.mouth
        with output.writing(f"numbers/{case.name}.png", case.image) as path:
            write_predicted_values(path, mouth.numbers(self.notation))
        for name in predicted.labels.names[len(NUMBERS) :]:
            with output.writing(f"findings/{folder_for(name)}/{case.name}.png", case.image) as path:
                write_mask(path, mouth.mask(name), predicted=True)


@dataclass
class NumberedOverlayWriter(Writer):
    """`overlays/<case>.jpg`: each tooth's outline and number, and the findings in colour."""

    notation: Notation

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        mouth, names = predicted.prediction.mouth, predicted.labels.names
        with output.writing(f"overlays/{predicted.case.name}.jpg", predicted.case.image) as path:
            path.write_bytes(as_jpeg(paint_mouth(predicted.image, mouth, names, self.notation)))
