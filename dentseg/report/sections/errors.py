"""A segmenter's kinds of error: outlines drawn otherwise, or teeth lost and invented."""

from typing import Any

import pandas as pd

from dentseg.metrics.boundary import FAR_SHARE
from dentseg.metrics.measures import Mean
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Model
from dentseg.report.parts import Table, number
from dentseg.report.statistics.intervals import WHERE_INTERVALS

SIGNED = Mean("signed_distance", "Signed distance", "signed_distance", higher_is_better=False)
POOLED = ("precision_pooled", "recall_pooled")


def error_tables(analysis: Analysis) -> list[Table]:
    """A row for each model, or for each model and clinic. None for a task with other columns."""
    comparison = analysis.comparison
    if not comparison.measures.keys() >= set(POOLED):
        return []
    unit, subject = (comparison.description[key] for key in ("distance_unit", "subject"))
    rows: list[dict[str, Any]] = []
    for clinic, cases in (comparison.clinics or {"": comparison.paired_cases.index}).items():
        pooled = [comparison.measures[name] for name in POOLED]
        scores = {how.title: analysis.scores_among(cases, how) for how in pooled}
        signed = analysis.scores_among(cases, SIGNED)
        rows += [
            {"Model": model.label, **({"Cases of": clinic} if clinic else {})}
            | {title: found[model].cell(3) for title, found in scores.items()}
            | {f"{SIGNED.title} ({unit})": signed[model].cell(2)}
            | {title: number(share, 1) for title, share in error_shares(model, cases).items()}
            for model in analysis.models
        ]
    caption = (
        f"The kinds of error, over all of these cases together, {WHERE_INTERVALS}. The signed "
        "distance is above zero where the model draws wider than the truth; it is the mean over "
        f"the outlines that lie near each other. Near means within {FAR_SHARE:.0%} of the image's "
        f"longer side. Errors are in percent of the true area. Near ones are mostly drawing habit, "
        f"and far ones are {subject} that are invented or lost."
    )
    return [Table("error-kinds", caption, rows)]


def error_shares(model: Model, cases: pd.Index) -> dict[str, float]:
    """In percent of the true area. Records without the far counts give NaN."""
    frames = [record.cases for record in model.records]
    columns = ["tp", "fp", "fn", "fp_far", "fn_far"]
    by_case = pd.concat(frames).reindex(columns=columns).groupby(level=0).mean()
    tp, fp, fn, fp_far, fn_far = by_case.loc[cases].sum(skipna=False)
    counts = {
        "False, near": fp - fp_far,
        "False, far": fp_far,
        "Missed, near": fn - fn_far,
        "Missed, far": fn_far,
    }
    return {f"{kind} (%)": 100 * n / (tp + fn or float("nan")) for kind, n in counts.items()}
