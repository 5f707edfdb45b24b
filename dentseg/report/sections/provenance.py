"""The summary for a paper's methods, the learning curves, and what is not in the report."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from dentseg.report.analysis import Analysis
from dentseg.report.comparison import MOST_PLOTTED, Comparison, Model, flatten
from dentseg.report.figures.scores import learning_curves
from dentseg.report.parts import Plot, Section, Table
from dentseg.report.sections.external import ExternalTest
from dentseg.report.sections.methods import claim_table, paragraphs, test_paragraphs
from dentseg.runs.migrations import history_column
from dentseg.runs.reading import Benchmark
from dentseg.runs.writing import HISTORY

UNSAID = ("name", "kind", "_target_", "encoder.name")


def training_section(comparison: Comparison) -> Section:
    """The networks' learning curves."""
    histories: dict[Model, list[pd.DataFrame]] = defaultdict(list)
    for model in comparison.models[:MOST_PLOTTED]:
        for record in model.records:
            with suppress(OSError, ValueError, KeyError):  # only networks have one
                history = pd.read_csv(record.folder / HISTORY).astype({"epoch": int, "loss": float})
                histories[model].append(history.rename(columns=history_column))
    caption = (
        "Loss on the training folds, a line a run; dotted, on their part held out for validation. "
        "The scored fold is not seen until training is over."
    )
    plot = Plot("learning-curves", caption, lambda: learning_curves(histories))
    return Section("Training", [plot] if histories else [])


def missing_section(benchmark: Benchmark) -> Section:
    """The runs that have no usable record, each with the reason."""
    rows: list[dict[str, Any]] = [
        {"Run": run, "State": why} for run, why in sorted(benchmark.unfinished.items())
    ]
    return Section(
        "Missing", [Table("missing", "Runs with no usable record.", rows)] if rows else []
    )


def methods_section(analysis: Analysis, tests: Sequence[ExternalTest]) -> Section:
    """Paragraphs to paste, each model's settings, and what is left to the author."""
    comparison = analysis.comparison
    description = comparison.description
    summary = {
        "Left out": ", ".join(description.get("excluded", ())) or "nothing",
        "Copies": "; ".join(" = ".join(names) for names in description.get("copies", ())) or "none",
        "Fingerprints": f"data {description['data_fingerprint'][:12]}, "
        f"split {description['split_fingerprint'][:12]}",
    }
    models: list[dict[str, Any]] = [
        {
            "Model": model.label,
            "Seeds": ", ".join(map(str, model.seeds)),
            "Settings": _settings(model),
        }
        for model in comparison.models
    ]
    section = Section(
        "Methods",
        [
            *paragraphs(analysis),
            *test_paragraphs(tests),
            Table(
                "methods",
                "What identifies the data and the split.",
                [{"Fact": k, "Value": v} for k, v in summary.items()],
            ),
            Table(
                "models", "Each model's settings, and what it chose in its training folds.", models
            ),
            *description.get("notes", ()),
            claim_table(),
        ],
    )
    if len(comparison.ranked) > MOST_PLOTTED:
        section.parts.append(f"Figures show the best {MOST_PLOTTED} models; tables show all.")
    return section


def _settings(model: Model) -> str:
    settings = model.settings
    if isinstance(views := settings.get("views"), dict):
        steps = ("+".join(step["name"] for step in view) or "as is" for view in views.values())
        settings["views"] = " / ".join(steps)
    given = [f"{key}={value}" for key, value in flatten(settings) if key not in UNSAID]
    chosen = defaultdict(set)
    for record in model.records:
        for key, value in record.result.get("choices", {}).items():
            if isinstance(value, int | float | str) and key != "device":
                chosen[key].add(f"{value:.3g}" if isinstance(value, float) else str(value))
    used = [f"{key}={' or '.join(sorted(values))}" for key, values in chosen.items()]
    parts = [", ".join(given), f"Used: {', '.join(used)}" if used else ""]
    return ". ".join(filter(None, parts)) or "none"
