"""A model card, made from the records. It names no case."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader

from dentseg.data.targets import LabelSet
from dentseg.data.teeth.notation import NUMBERS
from dentseg.errors import UserError
from dentseg.report.analysis import Analysis
from dentseg.report.build import external_tests
from dentseg.report.comparison import Comparison, ReportOptions
from dentseg.report.parts import mean_sd, number
from dentseg.runs.external_tests import tests_of
from dentseg.runs.lineage import in_words
from dentseg.runs.migrations import read_versioned
from dentseg.runs.reading import Benchmark, read_benchmark


def model_card(sources: Sequence[Path], labels: LabelSet, checks: Sequence[str]) -> str:
    """As Markdown. `sources` are the members' model folders, and `checks` what export found."""
    fold = sources[0].resolve().parent
    if not (fold / "result.json").exists():
        raise UserError(f"{sources[0]} has no record beside it. Export its fold's folder.")
    record = read_versioned(fold / "result.json")
    model = (fold / ".." / "..").resolve()
    siblings = [read_versioned(path) for path in model.glob("seed-*/fold-[0-9]*/result.json")]
    scored = [r for r in siblings or [record] if r["metrics"] and r["model"] == record["model"]]
    by_fold = (
        pd.DataFrame([r["metrics"] for r in scored], [r["fold"] for r in scored])
        .groupby(level=0)
        .mean()
    )
    described = (model.parent / "benchmark.json").exists()
    benchmark = read_benchmark(model.parent) if described else None
    titles = {m.name: m.title for m in benchmark.measures} if benchmark else {m: m for m in by_fold}
    numbers_teeth = labels.names[: len(NUMBERS)] == NUMBERS
    templates = Environment(loader=PackageLoader("dentseg.inference.export", "."), trim_blocks=True)
    templates.filters["text"] = lambda text: re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", str(text))
    return templates.get_template("card.md.jinja").render(
        record=record,
        data=benchmark and benchmark.description,
        classes=() if labels.is_binary else labels.names[len(NUMBERS) * numbers_teeth :],
        numbers_teeth=numbers_teeth,
        members=[source.resolve().parent.name for source in sources],
        folds=len(by_fold),
        scores={t: mean_sd(list(by_fold[m].dropna())) for m, t in titles.items() if m in by_fold},
        settings=yaml.safe_dump(record["settings"], sort_keys=False, allow_unicode=True),
        checks=checks,
        lineage=[in_words(ancestor) for ancestor in record.get("ancestors", ())],
        clinics=_clinic_scores(benchmark, record["model"]) if benchmark else {},
        tests=_test_rows(benchmark, record["model"]) if benchmark else [],
    )


def _clinic_scores(benchmark: Benchmark, model: str) -> dict[str, str]:
    """By the headline measure, where the data have several sources or were split by a column."""
    own = [record for record in benchmark.records if record.model == model]
    if not (own and (benchmark.description.get("sources") or benchmark.description.get("fold_by"))):
        return {}
    analysis = Analysis(comparison := Comparison(replace(benchmark, records=own), ReportOptions()))
    title, left_out = comparison.title, ", left out of training" * bool(comparison.fold_by)
    return {
        f"{title} on {name}{left_out}": scores[comparison.best].in_words()
        for name, scores in analysis.by_clinic.items()
    }


def _test_rows(benchmark: Benchmark, model: str) -> list[dict[str, Any]]:
    """Every score on a test set of the model's folds, its ensembles and its `fold=all`."""
    rows = []
    for test in external_tests(tests_of(benchmark, model), ReportOptions())[0]:
        comparison = test.analysis.comparison
        others = [m for m in comparison.measures.values() if m.main and m is not comparison.measure]
        rows += [
            {
                "set": test.title,
                "cases": len(comparison.cases),
                "model": one.label + f", mean of {len(one.records)}" * (len(one.records) > 1),
                "score": f"{comparison.title} {score.in_words()}",
                "others": [f"{m.title} {number(one.scores(m.name).mean(), 3)}" for m in others],
            }
            for one, score in test.analysis.scores.items()
        ]
    return rows
