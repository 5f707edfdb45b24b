"""Scores as lines over a quantity."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from dentseg.report.figures.style import FAINT, FAMILY_COLOURS, canvas
from dentseg.report.statistics.intervals import Estimate


def score_curves(curves: Mapping[str, Mapping[float, Estimate]], title: str) -> Figure:
    """Each curve has a score for each number of training cases."""
    figure = canvas(3 + 0.16 * len(curves))
    axes = figure.subplots()
    for (label, points), shade in zip(curves.items(), cycle(FAMILY_COLOURS.values())):
        values = [estimate.value for estimate in points.values()]
        axes.plot(list(points), values, "o-", color=shade, markersize=4, label=label)
        for cases, estimate in points.items():
            if estimate.bounds:
                axes.plot([cases, cases], estimate.bounds, color=shade, linewidth=0.9)
    ticks = sorted({round(cases) for points in curves.values() for cases in points})
    axes.set_xscale("symlog", linthresh=max(1, min(filter(None, ticks), default=1)), linscale=0.3)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set(xlabel="Training cases", ylabel=title)
    axes.grid(axis="y")
    figure.legend(loc="outside lower center")
    return figure


def coverage_and_calibration(
    coverage: Mapping[str, pd.Series],
    cases: Mapping[str, pd.Series],
    teeth: Mapping[str, pd.Series],
    title: str,
) -> Figure:
    """A line for each model in each panel. The one for `teeth` is left out if there are none."""
    figure = canvas(2.7 + 0.16 * len(coverage))
    shades = dict(zip(coverage, cycle(FAMILY_COLOURS.values())))
    left, *others = figure.subplots(1, 2 + bool(teeth))
    for label, line in coverage.items():
        left.plot(line, color=shades[label], label=label)
    left.set(xlabel="Cases kept (%)", ylabel=title)
    words = [("Expected score of a case", "True score"), ("Confidence of a tooth", "Share right")]
    for axes, lines, (across, up) in zip(others, (cases, teeth), words, strict=False):
        for label, line in lines.items():
            axes.plot(line, "o-", color=shades[label], markersize=3.5)
        ends = [*axes.get_xlim(), *axes.get_ylim()]
        span = max(min(ends), -0.02), min(max(ends), 1.02)
        axes.plot(span, span, color=FAINT, linewidth=0.8, zorder=0)
        axes.set(xlabel=across, ylabel=up, xlim=span, ylim=span)
    figure.legend(loc="outside lower center")
    return figure
