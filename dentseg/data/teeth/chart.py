"""A mouth as the rows of a dental chart."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import PERMANENT, PRIMARY
from dentseg.data.teeth.sites import findings_by_tooth

SEPARATOR = "; "  # between a tooth's findings
SIZES = ("length", "width", "area")


def chart_rows(
    mouth: Mouth, spacing: tuple[float, float] | None, traces: Mapping[str, float]
) -> list[dict[str, Any]]:
    """The permanent positions, and the primary ones too if any has a tooth.

    `traces` says from 0 to 1 how much speaks for a missing tooth's being there after all.
    """
    teeth = {tooth.label: tooth for tooth in sorted(mouth.teeth, key=lambda tooth: tooth.score)}
    findings = findings_by_tooth(mouth)
    positions = sorted(PERMANENT + PRIMARY * bool(teeth.keys() & PRIMARY))
    rows = []
    for number in [*positions, *[""] * (None in findings)]:
        tooth = teeth.get(number)
        confidence = tooth.score if tooth else 1 - traces[number] if number in traces else None
        rows.append(
            {
                "tooth": number,
                "status": "present" if tooth else "missing" if number else "unplaced",
                "confidence": confidence and round(confidence, 3),
                "findings": SEPARATOR.join(findings.get(number or None, ())),
                **(_sizes(tooth, spacing or (1, 1)) if tooth else dict.fromkeys(SIZES)),
                "unit": "mm" if spacing else "px",
            }
        )
    return rows


def _sizes(tooth: Instance, spacing: tuple[float, float]) -> dict[str, float]:
    """The sides of the smallest rectangle around its pixels, at any angle, and its area."""
    outlines, _ = cv2.findContours(
        tooth.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    corners = (np.vstack(outlines) + [(0, 0), (0, 1), (1, 0), (1, 1)]).reshape(-1, 2)  # noqa: RUF005
    sides = cv2.minAreaRect((corners * spacing[::-1]).astype(np.float32))[1]
    sizes = max(sides), min(sides), tooth.area * spacing[0] * spacing[1]
    return {name: round(float(size), 1) for name, size in zip(SIZES, sizes, strict=True)}
