"""A classifier's curves, and scores by class and by fold."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dentseg.report.figures.style import FAINT, FAMILY_COLOURS, INK, canvas

Curve = tuple[np.ndarray, np.ndarray]
PANELS = (
    ("False positive rate", "Recall"),
    ("Recall", "Precision"),
    ("Predicted probability", "Share that has it"),
)


def class_curves(curves: Mapping[str, Mapping[str, Sequence[Curve]]]) -> Figure:
    """A row of PANELS for each class, with a line for each model."""
    models = list(dict.fromkeys(model for by_model in curves.values() for model in by_model))
    shades = dict(zip(models, cycle(FAMILY_COLOURS.values())))
    figure = canvas(0.6 + 1.9 * len(curves) + 0.16 * len(models) / 2)
    grid = figure.subplots(len(curves), len(PANELS), squeeze=False)
    for row, (name, by_model) in zip(grid, curves.items(), strict=True):
        for column, (axes, (across, up)) in enumerate(zip(row, PANELS, strict=True)):
            style: dict[str, Any] = {"marker": "o", "markersize": 3} if column == 2 else {}
            style |= {"drawstyle": "steps-post"} if column == 1 else {}
            for model, lines in by_model.items():
                axes.plot(*lines[column], color=shades[model], lw=1, label=model, **style)
            if column != 1:
                axes.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8, zorder=0)
            axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        row[0].set_title(name, loc="left", weight="bold")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def grouped_bars(scores: pd.DataFrame, title: str) -> Figure:
    """A group for each column, and in it a bar for each model, which are the rows."""
    figure = canvas(2.6 + 0.16 * len(scores) / 3)
    axes, width = figure.subplots(), 0.82 / len(scores)
    shades = cycle(FAMILY_COLOURS.values())
    for index, ((label, row), shade) in enumerate(zip(scores.iterrows(), shades, strict=False)):
        places = np.arange(len(row)) + width * (index + 0.5) - 0.41
        axes.bar(places, row, width, color=shade, label=str(label))
    upright = scores.shape[1] > 8
    names = [name if upright else fill(name, 12, break_long_words=False) for name in scores.columns]
    axes.set_xticks(range(len(names)), names, rotation=90 * upright)
    axes.set_ylabel(title)
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def fold_boxes(scores: Mapping[str, Mapping[str, pd.Series]]) -> Figure:
    """A panel for each measure, with a box of each model's folds."""
    models = list(next(iter(scores.values())))
    figure = canvas(0.9 + 0.26 * len(models))
    panels = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    for axes, (title, by_model) in zip(panels, scores.items(), strict=True):
        axes.boxplot(
            list(by_model.values()), orientation="horizontal", widths=0.6,
            medianprops={"color": INK}, flierprops={"markersize": 3}, manage_ticks=False,
        )  # fmt: skip
        axes.set_xlabel(title)
        axes.grid(axis="x")
    panels[0].set_yticks(range(1, len(models) + 1), models)
    panels[0].set_ylim(len(models) + 0.6, 0.4)
    return figure
