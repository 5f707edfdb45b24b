"""What only several classes of masks have: each class's scores, and cases in colour."""

from typing import Any

import numpy as np

from dentseg.data.overlays import as_jpeg, class_colour, paint_classes, with_legend
from dentseg.errors import UserError
from dentseg.metrics.measures import OVERLAP_TITLES
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.scores import distributions
from dentseg.report.parts import Plot, Section, Table, Thumbnail, mean_sd, number
from dentseg.report.sections.previews import WORST_CASES, CasePreview, by_quantile, case_gallery


def region_section(analysis: Analysis) -> Section:
    """A row for each model and class."""
    comparison = analysis.comparison
    rows: list[dict[str, Any]] = []
    for model in comparison.models:
        for name in comparison.benchmark.labels.names:
            true = model.case_values(f"tp_{name}") + model.case_values(f"fn_{name}")
            scores = {t: model.scores(f"{score}_{name}") for score, t in OVERLAP_TITLES.items()}
            rows.append(
                {"Model": model.label, "Class": name, "Cases": int((true > 0).sum())}
                | {"Folds": len(scores["Dice"])}
                | {title: mean_sd(list(by_fold), 3) for title, by_fold in scores.items()}
            )
    caption = (
        f"{comparison.spread}, each pooled over its pixels. A fold in which a class is neither "
        "true nor predicted does not count for it. Cases are the scored ones that have the class."
    )
    return Section("Classes", [Table("per-class", caption, rows)])


def region_cases_section(analysis: Analysis) -> Section:
    """The scores of all cases, a gallery, and the best model's worst cases."""
    comparison = analysis.comparison
    best, names = comparison.best, comparison.benchmark.labels.names
    cases = comparison.informative_cases
    dice = {model: model.case_values("dice_macro")[cases] for model in comparison.plotted}
    order = dice[best].sort_values(kind="stable").index
    rows: list[dict[str, Any]] = [
        {"Case": case, "Macro Dice": number(dice[best][case], 3)} for case in order[:WORST_CASES]
    ]
    caption = "Macro Dice of each case that has a true region. Boxes span the quartiles."
    plot = Plot("case-distributions", caption, lambda: distributions(dice, "Macro Dice"))
    section = Section("Cases", [plot])
    if comparison.options.radiographs:
        try:
            section.parts.append(_gallery(comparison, by_quantile(order)))
            for row in rows:
                preview = CasePreview.read(comparison.benchmark, row["Case"])
                for title, model in (("Truth", None), ("Prediction", best)):
                    row[title] = Thumbnail(as_jpeg(with_legend(_painted(preview, model), names)))
        except UserError as error:
            section.parts.append(f"Some pictures are left out. {error}")
    section.parts.append(Table("worst-cases", f"The worst cases of {best.label}.", rows))
    return section


def _painted(preview: CasePreview, model: Model | None) -> np.ndarray:
    return paint_classes(preview.image, preview.predicted(model) if model else preview.truth)


def _gallery(comparison: Comparison, cases: list[str]) -> Plot:
    def score(model: Model, case: str) -> str:
        return f"Macro Dice {model.record_of(case).cases['dice_macro'][case]:.3f}"

    key = {name: class_colour(i) for i, name in enumerate(comparison.benchmark.labels.names)}
    return case_gallery(comparison, cases, _painted, score, key)
