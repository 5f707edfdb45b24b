"""What each model costs, counted and measured."""

from collections.abc import Mapping
from typing import Any

from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Model
from dentseg.report.figures.tradeoff import Point, tradeoff
from dentseg.report.parts import MISSING, Plot, Section, Table, number


def cost_section(analysis: Analysis) -> Section:
    """Score against operations and against time, and a table of all costs."""
    comparison = analysis.comparison
    title, sign, section = comparison.title, comparison.sign, Section("Cost")
    counted, timed = [], []
    for model in comparison.plotted:
        scored = model.label, model.family, analysis.scores[model].value
        bounds = analysis.scores[model].bounds
        if gmacs := model.cost("gmacs"):
            counted.append(Point(*scored, gmacs, model.cost("parameters"), bounds))
        if model.family != "external":
            timed.append(Point(*scored, max(model.seconds, 1e-4), bounds=bounds))
    bars = " Bars are 95% intervals." * bool(analysis.scores[comparison.best].bounds)
    if len({point.cost for point in counted}) > 1:
        caption = (
            f"{title} against GMACs; a bubble's area is its parameters.{bars} Bold names are on "
            "the Pareto front of the mean scores, which does not show that they differ."
        )
        section.parts.append(
            Plot("score-gmacs", caption, lambda: tradeoff(counted, title, "GMACs", sign))
        )
    if len(timed) > max(1, len(counted)):
        caption = (
            f"{title} against the time to decode and predict one image.{bars} Times vary with "
            "the computer's load, so no Pareto front is drawn."
        )
        section.parts.append(
            Plot("score-seconds", caption, lambda: tradeoff(timed, title, "Seconds an image", None))
        )

    table = Table(
        "cost",
        "Latency is the warmed-up median for one image in float32, and memory the most held in "
        "tensors then, weights included. Seconds an image include decoding, and are "
        "measured on single images, never on batches. "
        "Timings compare only on the same hardware.",
        [
            _row(model, any_network=any(m.cost("gmacs") for m in comparison.models))
            for model in comparison.models
        ],
    )
    section.parts.append(table)
    if zoomed := [model for model in comparison.models if "outside_box" in model.by_fold]:
        lost = "; ".join(f"{m.label}, {m.scores('outside_box').mean():.2%}" for m in zoomed)
        section.parts.append(
            "A zoom's costs are of both passes. The true pixels outside its crop count as missed. "
            f"Their share, as a mean over folds: {lost}."
        )
    costs = [model.records[0].result["cost"] for model in comparison.models]
    if skipped := sorted({name for cost in costs for name in cost.get("skipped_operators", ())}):
        section.parts.append(f"fvcore counts a multiply-add once, and skips {', '.join(skipped)}.")
    return section


def _row(model: Model, any_network: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"Model": model.label}
    if any_network:
        total, encoder = model.cost("gmacs"), model.cost("encoder_gmacs")
        share = 100 * encoder / total if total and encoder else None
        row |= {
            "GMACs": number(total, 2),
            "Encoder (%)": number(share, 0),
            "Decoder (%)": number(share and 100 - share, 0),
            "Latency (ms)": number(model.cost("latency_ms"), 1),
            "Memory (MB)": number(model.cost("peak_memory_mb"), 0),
        }
    hardware = {_hardware(record.result) for record in model.records}
    return row | {
        "Seconds an image": number(model.seconds, 3),
        "Fitting (s)": number(model.scores("fit_seconds").mean(), 1),
        "Hardware": "; ".join(sorted(hardware)),
    }


def _hardware(result: Mapping[str, Any]) -> str:
    """Jobs that run side by side slow each other, so their times are not a lone job's."""
    jobs = result.get("jobs_at_once", 1)
    return f"{result.get('hardware', MISSING)}{f', {jobs} jobs at once' * (jobs != 1)}"
