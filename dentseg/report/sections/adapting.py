"""What fine-tuning gained, and how the score grows with the number of training cases."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from dentseg.files import digest
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, Model
from dentseg.report.figures.curves import score_curves
from dentseg.report.parts import Plot, Section, Table, number, p_value
from dentseg.report.statistics.intervals import WHERE_INTERVALS, Estimate
from dentseg.runs.lineage import in_words


def parent_of(child: Model, models: Sequence[Model]) -> Model | None:
    """Its untouched parent, if that is among the models."""
    parents = {model.settings["init"]: model for model in models if model.is_untouched_parent}
    return None if child.is_untouched_parent else parents.get(child.settings.get("init"))


def fine_tuning_section(analysis: Analysis) -> Section:
    """Each fine-tuned model beside its untouched parent."""
    rows: list[dict[str, Any]] = []
    for child in (m for m in analysis.models if m.ancestors and not m.is_untouched_parent):
        row: dict[str, Any] = {"Model": child.label, "Fine-tuned": analysis.scores[child].cell()}
        if parent := parent_of(child, analysis.models):
            gain = analysis.differences_from(parent)[child]
            row |= {"Untouched parent": analysis.scores[parent].cell()}
            row |= {"Difference": gain.estimate.cell(), "p": p_value(gain.p)}
        rows.append(row | {"Started from": "; that from ".join(map(in_words, child.ancestors))})
    caption = (
        f"{analysis.comparison.title} before and after fine-tuning, on the same cases, "
        f"{WHERE_INTERVALS}. A parent of another task, or with none of the classes, has no score."
    )
    return Section("Fine-tuning", [Table("fine-tuning", caption, rows)] if rows else [])


def learning_curve_section(analysis: Analysis) -> Section:
    """A curve for each model that was trained with a `data.fraction`."""
    comparison, alike = analysis.comparison, defaultdict(list)
    for model in analysis.models:
        alike[digest(model.settings)].append(model)
    curves: dict[str, dict[float, Estimate]] = {}
    rows: list[dict[str, Any]] = []
    for models in (models for models in alike.values() if any(m.fraction < 1 for m in models)):
        models.sort(key=lambda model: model.fraction)
        label = models[-1].label.replace(f" on {100 * models[-1].fraction:g}%", "")
        label += f", curve {len(curves) + 1}" * (label in curves)
        parent = parent_of(models[0], analysis.models)
        for model in [parent, *models] if parent else models:
            cases, score = _training_cases(model, comparison), analysis.scores[model]
            curves.setdefault(label, {})[cases] = score
            share = number(0 if model is parent else model.fraction, 3)
            rows.append(
                {"Model": label, "Fraction": share, "Training cases": number(cases, 0)}
                | {comparison.title: score.cell()}
            )
    caption = (
        f"{comparison.title} on the same scored folds after training on nested subsets of the "
        f"{comparison.unit}, {WHERE_INTERVALS}. With no case, it is the untouched parent's. Unless "
        "it has an epoch_size, a network with fewer cases also takes fewer steps."
    )
    plot = Plot("score-cases", caption, lambda: score_curves(curves, comparison.title))
    table = Table("score-cases", "The points of that figure.", rows)
    return Section("How many cases", [plot, table] if rows else [])


def _training_cases(model: Model, comparison: Comparison) -> float:
    return fmean(
        record.result.get("training_cases", len(comparison.cases) - len(record.cases))
        for record in model.records
    )
