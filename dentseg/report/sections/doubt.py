"""Whether a model's doubt is worth anything: what it flags, and how well it knows its scores."""

from typing import Any

import numpy as np
import pandas as pd

from dentseg.metrics.measures import Measure
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Model
from dentseg.report.figures.curves import coverage_and_calibration
from dentseg.report.parts import Plot, Section, Table, number

MOST_DRAWN, FEWEST_CASES, BINS = 6, 5, 8
COVERAGES = np.linspace(0.2, 1, 33)


def doubt_section(analysis: Analysis) -> Section:
    """For the models whose records have verdicts. Rejected cases are scored like all others."""
    comparison = analysis.comparison
    how, title = comparison.pooled_measure, comparison.pooled_measure.title
    judged = {model: found for model in analysis.models if len(found := _judged(model))}
    rows: list[dict[str, Any]] = []
    for model, cases in judged.items():
        shares, ok = cases["status"].value_counts(normalize=True), cases["status"] == "ok"
        pairs = _pairs(cases)
        varied = len(pairs) >= FEWEST_CASES and pairs.nunique().min() > 1
        rows.append(
            {
                "Model": model.label,
                "Doubtful (%)": number(100 * shares.get("doubtful", 0), 1),
                "Rejected (%)": number(100 * shares.get("rejected", 0), 1),
                f"{title}, ok": number(_score(how, cases[ok])),
                f"{title}, flagged": number(_score(how, cases[~ok])),
                "Spearman": number(pairs.corr("spearman").iloc[0, 1] if varied else None, 2),
                "Expected": number(pairs["quality"].mean(), 3),
                "True": number(pairs["true_quality"].mean(), 3),
            }
        )
    caption = (
        "The verdicts that `predict` would give on the scored cases, with limits that were set on "
        "each model's training cases. The last three columns set a case's expected score, its "
        "quality, beside its true one: their rank correlation, and their means."
    )
    section = Section("Doubt", [Table("doubt", caption, rows)] if rows else [])
    drawn = [model for model, cases in judged.items() if len(_pairs(cases)) >= FEWEST_CASES]
    coverage = {m.label: _coverage(how, judged[m]) for m in drawn[:MOST_DRAWN]}
    calibration = {m.label: _binned(_pairs(judged[m])) for m in drawn[:MOST_DRAWN]}
    teeth = {m.label: _binned(found) for m in drawn[:MOST_DRAWN] if len(found := _teeth(judged[m]))}
    if coverage:
        caption = (
            f"Left: {title} of the cases that are kept, when those of the lowest quality go to a "
            "reader first. A flat line means that the doubt is worthless. Right: the true score "
            "against the expected one, in groups of equal size. Below the diagonal, a model is "
            "too sure of itself."
        )
        section.parts.append(
            Plot(
                "coverage-calibration",
                caption,
                lambda: coverage_and_calibration(coverage, calibration, teeth, title),
            )
        )
    return section


def _judged(model: Model) -> pd.DataFrame:
    frames = [record.cases for record in model.records if "true_quality" in record.cases]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _pairs(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[["quality", "true_quality"]].dropna().astype(float)


def _score(how: Measure, cases: pd.DataFrame) -> float | None:
    return how.of(cases) if len(cases) and how.informative(cases).any() else None


def _coverage(how: Measure, cases: pd.DataFrame) -> pd.Series:
    sums = how.terms(cases.sort_values("quality", ascending=False, kind="stable")).cumsum(0)
    kept = np.unique(np.ceil(COVERAGES * len(cases)).astype(int))
    return pd.Series(how.score(sums[kept - 1]), 100 * kept / len(cases))


def _binned(pairs: pd.DataFrame) -> pd.Series:
    """The mean of the second column by the mean of the first."""
    ordered = pairs.to_numpy(float)[np.argsort(pairs.iloc[:, 0].to_numpy(), kind="stable")]
    bins = np.array_split(ordered, np.clip(len(pairs) // FEWEST_CASES, 1, BINS))
    expected, true = np.transpose([one.mean(0) for one in bins])
    return pd.Series(true, expected)


def _teeth(cases: pd.DataFrame) -> pd.DataFrame:
    """Each predicted tooth's confidence, and whether it is right."""
    listed = cases.reindex(columns=["confidences"])["confidences"].dropna()
    return pd.DataFrame([pair.split(":") for pair in " ".join(listed).split()]).astype(float)
