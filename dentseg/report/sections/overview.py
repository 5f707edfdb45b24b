"""The main table (the U-Net paper's Table 1) and summary.csv."""

from collections.abc import Sequence
from typing import Any

from dentseg.data.sources import SOURCE_COLUMN
from dentseg.metrics.measures import Overlap
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison
from dentseg.report.parts import Table, mean_sd, number
from dentseg.report.sections.external import ExternalTest
from dentseg.report.statistics.intervals import WHERE_INTERVALS


def main_table(analysis: Analysis, tests: Sequence[ExternalTest]) -> Table:
    """Each model's main scores, its score on each test set, and its size."""
    comparison = analysis.comparison
    measures = [m for m in comparison.measures.values() if m.main or m is comparison.measure]
    pooled = isinstance(measures[0], Overlap)
    how = f"Mean ± SD over folds{f', each pooled over its {comparison.pooled_over}' * pooled}."
    if comparison.clinics:
        each = f"{comparison.title} on each {comparison.fold_by or SOURCE_COLUMN}"
        how = f"{each}, {WHERE_INTERVALS}. The other scores: {how[0].lower()}{how[1:]}"
    rows: list[dict[str, Any]] = []
    for model in comparison.models:
        own = {n: found[model].cell() for n, found in analysis.by_clinic.items() if model in found}
        rows.append(
            {
                "Model": model.label,
                "Folds": len(model.by_fold),
                **{f"On {name}": own.get(name, number(None)) for name in comparison.clinics},
                **{m.title: mean_sd(list(model.scores(m.name))) for m in measures},
                **{f"{comparison.title} on {t.title}": number(t.score_of(model)) for t in tests},
                "Params (M)": number(model.cost("parameters"), 1, unit=1e6),
                "GMACs": number(model.cost("gmacs"), 2),
            }
        )
    notes = "Seeds are averaged within a fold first. A GMAC is a billion multiply-adds."
    return Table("scores", f"{how} {notes}", rows)


def summary_rows(comparison: Comparison) -> list[dict[str, object]]:
    """For each model, its cost and every metric's mean and SD over folds."""
    rows = []
    for model in comparison.models:
        parameters = model.cost("parameters")
        row: dict[str, object] = {
            "model": model.id,
            "name": model.label,
            "folds": len(model.by_fold),
            "seeds": len(model.seeds),
            "fraction": model.fraction,
            "synthetic": comparison.description["synthetic"],
            "mean_rank": comparison.ranking.mean_ranks.get(model.id),
            "parameters": parameters and int(parameters),
            "gmacs": model.cost("gmacs"),
            "latency_ms": model.cost("latency_ms"),
        }
        for metric in model.by_fold:
            row[metric], row[f"{metric}_sd"] = mean_sd(list(model.scores(metric))).numbers.values()
        rows.append(row)
    return rows
