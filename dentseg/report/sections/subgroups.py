"""How scores hold up in subgroups."""

from typing import Any

from dentseg.errors import UserError, suggest
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison
from dentseg.report.parts import Section, Table
from dentseg.report.statistics.intervals import WHERE_INTERVALS

KEEP = "To store a column of labels.csv, repeat a `train` command with data.keep_columns=[NAME]."
MOST_SUBGROUPS = 8  # a column with more values is taken for an identifier, unless asked for


def subgroup_columns(comparison: Comparison) -> list[str]:
    """Those that were asked for, or else all that split the cases into a few groups."""
    metadata, asked = comparison.metadata, comparison.options.subgroups
    if asked is None:
        few = [name for name in metadata if 2 <= metadata[name].nunique() <= MOST_SUBGROUPS]
        truth = comparison.benchmark.measures[0].text_columns
        return [name for name in few if name not in truth]
    columns = [name.casefold() for name in asked]
    if columns and metadata.columns.empty:
        raise UserError(
            f"{comparison.description['name']} has no columns to make subgroups of. {KEEP}"
        )
    for name in columns:
        if name not in metadata:
            raise UserError(f"subgroups={name} is not known. {suggest(name, metadata)} {KEEP}")
    return columns


def subgroup_section(analysis: Analysis) -> Section:
    """A table for each of those columns of labels.csv."""
    comparison = analysis.comparison
    cases, metadata = comparison.paired_cases, comparison.metadata
    columns = subgroup_columns(comparison)
    section = Section("Subgroups")
    for position, column in enumerate(columns, 1):
        rows: dict[Any, dict[str, Any]] = {m: {"Model": m.label} for m in analysis.models}
        for value, members in cases.groupby(metadata[column]):
            for model, estimate in analysis.scores_among(members.index).items():
                rows[model][f"{value} (n = {len(members)})"] = estimate.cell(digits=3)
        caption = (
            f"{comparison.title} by “{column}”, over each subgroup's cases together, "
            f"{WHERE_INTERVALS}. With one seed, they cover the choice of {comparison.unit} only."
        )
        section.parts.append(Table(f"subgroups-{position}", caption, list(rows.values())))
    return section
