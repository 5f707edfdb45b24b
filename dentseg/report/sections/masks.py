"""What only segmenters have: boundaries, raw clusters, and cases to look at."""

from typing import Any

import numpy as np
import pandas as pd

from dentseg.data.overlays import (
    AGREED,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    as_jpeg,
    paint,
    paint_errors,
)
from dentseg.errors import UserError
from dentseg.metrics.boundary import SURFACE_TOLERANCE
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.scores import distributions
from dentseg.report.parts import Plot, Section, Table, Thumbnail, number
from dentseg.report.sections.errors import error_tables
from dentseg.report.sections.previews import WORST_CASES, CasePreview, by_quantile, case_gallery
from dentseg.report.statistics.intervals import WHERE_INTERVALS

DIGITS = {"dice_mean": 4, "iou_mean": 4, "surface_dice": 3, "hd95": 1, "assd": 2}


def boundary_section(analysis: Analysis) -> Section:
    """Distances between outlines, and the means over cases."""
    comparison = analysis.comparison
    unit, subject, empty = (
        comparison.description[k] for k in ("distance_unit", "subject", "empty")
    )
    shown = [measure for measure in comparison.measures.values() if measure.name in DIGITS]
    scores = [(measure, analysis.scores_by(measure)) for measure in shown]
    rows: list[dict[str, Any]] = [
        {"Model": model.label}
        | {m.title: found[model].cell(DIGITS[m.name]) for m, found in scores if found}
        | {"Dice at input size": number(model.scores("dice_pooled_resized").mean())}
        | {f"{empty.capitalize()} FP (px)": number(model.scores("toothless_fp_area").mean(), 0)}
        for model in analysis.models
    ]
    table = Table(
        "boundaries",
        f"Means over the cases that have {subject}, {WHERE_INTERVALS}. HD95 is "
        "the larger of the two directed 95th percentiles, ASSD the mean distance over both "
        f"outlines, and surface Dice their share within {SURFACE_TOLERANCE[unit]:g} {unit}. An "
        "empty prediction counts as the image's diagonal. The last column is the mean "
        f"false-positive area of {empty} cases.",
        rows,
    )
    return Section("Boundaries", [table, *error_tables(analysis)])


def cases_section(analysis: Analysis) -> Section:
    """The scores of all cases, a gallery, and the best model's worst cases."""
    comparison = analysis.comparison
    subject, empty = comparison.description["subject"], comparison.description["empty"]
    best, names = comparison.best, comparison.paired_cases.index
    counts = {column: best.case_values(column)[names] for column in ("tp", "fp", "fn", "dice")}
    filled = names[counts["tp"] + counts["fn"] > 0]
    order = counts["dice"][filled].sort_values(kind="stable").index
    worst = [
        *order[:WORST_CASES],
        *counts["fp"].drop(filled).nlargest(2).loc[lambda fp: fp > 0].index,
    ]
    rows: list[dict[str, Any]] = [
        {"Case": case, "Dice": number(counts["dice"][case], 3)}
        | {"False positives (px)": number(counts["fp"][case], 0)}
        | {"False negatives (px)": number(counts["fn"][case], 0)}
        for case in worst
    ]
    section = Section("Cases")
    if len(filled):
        dice = {model: model.case_values("dice")[filled] for model in comparison.plotted}
        caption = f"Dice of each case that has {subject}. Boxes span the quartiles."
        section.parts.append(
            Plot("case-distributions", caption, lambda: distributions(dice, "Dice"))
        )
    caption = f"The worst cases of {best.label}, then any {empty} ones with false positives."
    if comparison.options.radiographs and len(filled):
        try:
            section.parts.append(_gallery(comparison, by_quantile(order), names.drop(filled)))
            for row in rows:
                preview = CasePreview.read(comparison.benchmark, row["Case"])
                row["Errors"] = Thumbnail(as_jpeg(_errors(preview, best)))
            caption += " False positives are orange, and false negatives yellow."
        except UserError as error:
            section.parts.append(f"Some pictures are left out. {error}")
    if rows:
        section.parts.append(Table("worst-cases", caption, rows))
    return section


def _gallery(comparison: Comparison, cases: list[str], empty: pd.Index) -> Plot:
    """With the empty case on which the leader has most false positives."""
    hardest = list(comparison.best.case_values("fp")[empty].nlargest(1).index)

    def score(model: Model, case: str) -> str:
        row = model.record_of(case).cases.loc[case]  # of the seed that is shown
        return f"{row['fp']:,.0f} false pixels" if case in hardest else f"Dice {row['dice']:.3f}"

    def draw(preview: CasePreview, model: Model | None) -> np.ndarray:
        return _errors(preview, model) if model else paint(preview.image, preview.truth)

    name = comparison.benchmark.labels.names[0].capitalize()
    key = {name: AGREED, "False positive": FALSE_POSITIVE, "False negative": FALSE_NEGATIVE}
    more = f", and a {comparison.description['empty']} one" * len(hardest)
    return case_gallery(comparison, cases + hardest, draw, score, key, more)


def _errors(preview: CasePreview, model: Model) -> np.ndarray:
    return paint_errors(preview.image, preview.truth, preview.predicted(model))
