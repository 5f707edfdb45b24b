"""Who is in the data: the flow of cases, and the cohort by fold."""

from typing import Any

import pandas as pd

from dentseg.report.comparison import Comparison
from dentseg.report.parts import MISSING, Section, Table
from dentseg.report.sections.subgroups import MOST_SUBGROUPS


def cohort_section(comparison: Comparison) -> Section:
    """The two tables that a reader of a clinical paper looks for first."""
    return Section("Data", [_flow(comparison), _cohort(comparison)])


def _flow(comparison: Comparison) -> Table:
    description, cases = comparison.description, comparison.cases
    left_out = description.get("left_out", len(description.get("excluded", ())))
    steps = {
        "Found": len(cases) + left_out,
        "Left out, by name or as unedited predictions": left_out,
        "Split into folds": len(cases),
        "Of these, copies of another case": comparison.spare_copies,
        "Scored, in the folds that the models share": len(comparison.paired_cases),
    }
    if len(comparison.informative_cases) < len(comparison.paired_cases):
        steps[f"Of these, with {description['subject']}"] = len(comparison.informative_cases)
    rows: list[dict[str, Any]] = [{"Step": step, "Cases": count} for step, count in steps.items()]
    return Table("flow", "The flow of cases.", rows)


def _cohort(comparison: Comparison) -> Table:
    cases = comparison.paired_cases
    columns = comparison.metadata.drop(
        columns=list(comparison.benchmark.measures[0].text_columns), errors="ignore"
    )
    if comparison.classes is not None:
        columns = columns.assign(Class=comparison.classes)
    parts = {"All": cases} | {f"Fold {fold}": part for fold, part in cases.groupby("fold")}
    title = "Patients" if comparison.unit == "patients" else "Independent cases"
    facts: dict[str, dict[str, Any]] = {
        "Cases": {name: len(part) for name, part in parts.items()},
        title: {name: part["group"].nunique() for name, part in parts.items()},
    }
    for column, cells in columns.items():
        numbers = pd.to_numeric(cells.replace("(blank)", None), errors="coerce")
        if cells.nunique() <= MOST_SUBGROUPS or column == "Class":
            for value in sorted(set(cells)):
                counts = {n: int((cells[part.index] == value).sum()) for n, part in parts.items()}
                facts[f"{column}: {value}"] = counts
        elif numbers.count() > len(cells) / 2:
            facts[f"{column}, median (quartiles)"] = {
                name: _quartiles(numbers[part.index]) for name, part in parts.items()
            }
    rows = [{"Cohort": fact, **values} for fact, values in facts.items()]
    return Table("cohort", "The scored cases, in all and by fold.", rows)


def _quartiles(numbers: pd.Series) -> str:
    if not numbers.count():
        return MISSING
    text = "{:g} ({:g} to {:g})".format(*numbers.quantile([0.5, 0.25, 0.75]))
    return f"{text}; {unknown} unknown" if (unknown := numbers.isna().sum()) else text
