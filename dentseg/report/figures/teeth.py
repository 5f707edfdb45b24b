"""Scores by tooth number."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dentseg.data.teeth.notation import PERMANENT, PRIMARY, Notation, in_notation
from dentseg.data.teeth.shapes import OUTER_EDGES, chart_outline, rootwards, usual_x
from dentseg.report.figures.style import FAINT, INK, canvas


def score_chart(scores: Mapping[str, Mapping[str, float]], notation: Notation) -> Figure:
    """A dental chart for each model, by its label. A number without a score stays white."""
    with_primary = any(number in PRIMARY for by_number in scores.values() for number in by_number)
    figure = canvas(0.2 + len(scores) * (5.4 if with_primary else 3.3))
    panels = figure.subplots(len(scores), squeeze=False)[:, 0]
    for axes, (label, by_number) in zip(panels, scores.items(), strict=True):
        # Each has its own scale: beside a floor, a good model's teeth would all look alike.
        lowest = min(np.floor(10 * min(by_number.values())) / 10, 0.8)
        shades = ScalarMappable(Normalize(lowest, 1), colormaps["viridis"])
        outlines = {n: chart_outline(n, with_primary) for n in PERMANENT + PRIMARY * with_primary}
        reach = max(outline[:, 1].max() for outline in outlines.values())
        for number, outline in outlines.items():
            score, towards = by_number.get(number), rootwards(number)
            fill = "white" if score is None else shades.to_rgba(np.array(score))
            axes.fill(*outline.T, facecolor=fill, edgecolor=FAINT if score is None else INK, lw=0.4)
            apex = reach if number in PERMANENT else np.abs(outline[:, 1]).max()
            for text, beyond, size in (
                (in_notation(number, notation), 6, 7),
                ("" if score is None else f"{score:.2f}", 15, 5.5),
            ):
                at = usual_x(number), towards * (apex + beyond)
                axes.text(*at, text, size=size, ha="center", va="center")
        for x, side in ((-1, "R"), (1, "L")):
            axes.text(x * (OUTER_EDGES[-1] + 9), 0, side, ha="center", va="center", weight="bold")
        axes.set(aspect="equal", title=label, ylim=(reach + 22, -reach - 22))
        axes.set_axis_off()
        figure.colorbar(shades, ax=axes, label="Numbered F1", shrink=0.6, pad=0.02)
    return figure
