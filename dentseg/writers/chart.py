"""The dental chart, as a table and as a drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from dentseg.data.formats.tables import write_table
from dentseg.data.overlays import class_colour, font_of, with_legend
from dentseg.data.teeth.chart import SEPARATOR
from dentseg.data.teeth.notation import NUMBERS, PERMANENT, Notation, in_notation
from dentseg.data.teeth.shapes import OUTER_EDGES, chart_outline, rootwards, usual_x
from dentseg.files import write_bytes
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder

SCALE, MARGIN = 2.4, 55  # pixels for each unit of the usual shapes, and around them
INK, FAINT, IVORY, DOUBT = (28, 36, 48), (175, 182, 192), (250, 243, 222), (190, 80, 0)
DOUBTFUL = 0.7
KEY = f"Pale and crossed: missing. A question mark: confidence under {DOUBTFUL}. For research only."


@dataclass
class ChartTableWriter(Writer):
    """`chart.csv`: a row for each tooth position of each case."""

    notation: Notation
    summary_file = "chart.csv"

    def write(self, predicted: PredictedCase, output: OutputFolder) -> list[dict[str, Any]]:
        rows = predicted.prediction.chart(self.notation)
        return [{"case": predicted.case.name, **row} for row in rows]

    def write_summary(self, parts: Sequence[Any], path: Path) -> None:
        write_table(path, [row for rows in parts for row in rows])


@dataclass
class ChartWriter(Writer):
    """`charts/<case>.png`: the mouth as a dentist faces it, with a dot for each finding."""

    notation: Notation

    def write(self, predicted: PredictedCase, output: OutputFolder) -> None:
        case, findings = predicted.case, predicted.labels.names[len(NUMBERS) :]
        rows = {row["tooth"]: row for row in predicted.prediction.chart()}
        chart = cv2.cvtColor(_chart(case.name, rows, findings, self.notation), cv2.COLOR_RGB2BGR)
        with output.writing(f"charts/{case.name}.png", case.image) as path:
            write_bytes(path, cv2.imencode(".png", chart)[1].tobytes())


def _chart(
    title: str, rows: Mapping[str, Mapping[str, Any]], findings: Sequence[str], notation: Notation
) -> np.ndarray:
    numbers = [number for number in rows if number]
    outlines = {n: SCALE * chart_outline(n, len(numbers) > len(PERMANENT)) for n in numbers}
    reach = SCALE * OUTER_EDGES[-1], max(outline[:, 1].max() for outline in outlines.values())
    middle = np.add(reach, (MARGIN, 1.5 * MARGIN))
    picture = np.full((*(2 * middle[::-1]).astype(int), 3), 255, np.uint8)
    for number in numbers:
        kinds = f"{SEPARATOR}{rows[number]['findings']}{SEPARATOR}"
        dots = [i for i, name in enumerate(findings) if f"{SEPARATOR}{name}{SEPARATOR}" in kinds]
        _tooth(picture, number, outlines[number] + middle, rows[number]["status"], dots)

    canvas = Image.fromarray(picture)
    pen, font = ImageDraw.Draw(canvas), font_of(17)
    pen.line((MARGIN, middle[1], canvas.width - MARGIN, middle[1]), FAINT)
    pen.line((middle[0], MARGIN, middle[0], canvas.height - MARGIN), FAINT)
    for number in numbers:
        confidence, towards = rows[number]["confidence"], rootwards(number)
        doubt = confidence is not None and confidence < DOUBTFUL
        apex = reach[1] if number in PERMANENT else np.abs(outlines[number][:, 1]).max()
        colour = DOUBT if doubt else INK if rows[number]["status"] == "present" else FAINT
        at = middle[0] + SCALE * usual_x(number), middle[1] + towards * (apex + 16)
        pen.text(at, in_notation(number, notation) + "?" * doubt, colour, font, anchor="mm")
    for x, side in ((MARGIN / 2, "R"), (canvas.width - MARGIN / 2, "L")):
        pen.text((x, middle[1]), side, INK, font_of(24), anchor="mm")
    unplaced = f". With no tooth to place them by: {rows['']['findings']}" if "" in rows else ""
    heading = f"{title}, in {'FDI' if notation == 'fdi' else 'Universal'} notation{unplaced}"
    pen.text((8, 8), heading, INK, font)
    pen.text((8, 31), KEY, INK, font_of(13))
    return with_legend(np.asarray(canvas), findings)


def _tooth(
    picture: np.ndarray, number: str, outline: np.ndarray, status: str, dots: list[int]
) -> None:
    points, (low, high) = np.rint(outline).astype(np.int32), (outline.min(0), outline.max(0))
    if status == "present":
        cv2.fillPoly(picture, [points], IVORY)
    else:
        cross = np.array([[low, high], [(low[0], high[1]), (high[0], low[1])]], np.int32)
        cv2.polylines(picture, list(cross), False, FAINT, 1, cv2.LINE_AA)
    cv2.polylines(picture, [points], True, INK if status == "present" else FAINT, 1, cv2.LINE_AA)
    towards = rootwards(number)
    for position, index in enumerate(dots):
        y = (low[1] if towards > 0 else high[1]) + towards * (24 + 27 * position)
        centre = round((low[0] + high[0]) / 2), round(y)
        cv2.circle(picture, centre, 12, class_colour(index), cv2.FILLED, cv2.LINE_AA)
