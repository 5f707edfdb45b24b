"""One benchmark's report, in the order that it is read."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from math import isnan
from pathlib import Path
from typing import Any

from dentseg.errors import UserError, require_choice
from dentseg.report.analysis import Analysis
from dentseg.report.comparison import Comparison, ReportOptions
from dentseg.report.page import write_report
from dentseg.report.parts import Section, Table
from dentseg.report.privacy import for_passing_on, without_personal_columns
from dentseg.report.sections import (
    adapting,
    answer,
    class_scores,
    classes,
    clusters,
    masks,
    methods,
    mistakes,
    numbering,
    overview,
    provenance,
    regions,
)
from dentseg.report.sections.cohort import cohort_section
from dentseg.report.sections.cost import cost_section
from dentseg.report.sections.doubt import doubt_section
from dentseg.report.sections.external import ExternalTest
from dentseg.report.sections.ranking import ranking_section
from dentseg.report.sections.subgroups import subgroup_section
from dentseg.runs.external_tests import tests_of
from dentseg.runs.reading import Benchmark

# A task asks for these by name, and benchmark.json stores the names.
SECTIONS: dict[str, Callable[[Analysis], Section]] = {
    "boundaries": masks.boundary_section,
    "clusters": clusters.cluster_section,
    "mask-cases": masks.cases_section,
    "regions": regions.region_section,
    "region-cases": regions.region_cases_section,
    "numbers": numbering.numbers_section,
    "findings": numbering.findings_section,
    "mouths": numbering.mouths_section,
    "classes": classes.class_section,
    "image-findings": classes.findings_section,
    "class-curves": class_scores.curves_section,
    "mistakes": mistakes.mistakes_section,
    "stages": mistakes.stages_section,
    "sound-carious": classes.sound_carious_section,
    "features": classes.feature_section,
}


def report_benchmark(
    benchmark: Benchmark, output: Path, options: ReportOptions
) -> list[str | Table]:
    """Write the report, and return what the terminal shows of it."""
    if not benchmark.records:
        return report_tests(tests_of(benchmark), output, options)
    comparison = _comparison(benchmark, options)
    tests, untested = external_tests(tests_of(benchmark), options, comparison)
    benchmark, description = comparison.benchmark, comparison.description
    conclusion = answer.answer(analysis := Analysis(comparison))
    conclusion = " ".join([conclusion, *(test.answer() for test in tests), *untested])
    table = overview.main_table(analysis, tests)
    gaps = [f"{run}: {why}" for run, why in sorted(benchmark.unfinished.items())]
    warning = [f"{len(gaps)} runs are missing; they are listed under “Missing”."] if gaps else []
    labels = {model.id: model.label for model in comparison.models}
    families = {model.id: model.family for model in comparison.models}
    by_fold = comparison.fold_scores.loc[list(labels)]

    ranks = ranking_section(by_fold, comparison.ranking, comparison.title, labels, families)
    ranks.parts.insert(0, "The U-Net paper's rank tests. They do not decide the result above.")
    sections = [
        Section("Result", [conclusion, *warning, table, *_test_tables(tests)]),
        answer.paired_section(analysis),
        adapting.fine_tuning_section(analysis),
        adapting.learning_curve_section(analysis),
        cost_section(analysis),
        ranks,
        *_task_sections(analysis),
        doubt_section(analysis),
        subgroup_section(analysis),
        *(_test_section(test, position) for position, test in enumerate(tests, 1)),
        provenance.training_section(comparison),
        cohort_section(comparison),
        provenance.methods_section(analysis, tests),
        provenance.missing_section(benchmark),
    ]
    _write(output, analysis, sections, tests)
    heading = f"{benchmark.folder.name}{' (synthetic)' if description['synthetic'] else ''}"
    return [heading, table, *_test_tables(tests), conclusion, *gaps]


def report_tests(
    sets: Sequence[Benchmark], output: Path, options: ReportOptions
) -> list[str | Table]:
    """The same for models that have scores on test sets only."""
    tests, untested = external_tests(sets, options)
    if not tests:
        raise UserError(" ".join(untested))
    conclusion = " ".join([*(test.answer() for test in tests), *untested])
    sections = [
        Section("Result", [conclusion, *_test_tables(tests)]),
        *(_test_section(test, position) for position, test in enumerate(tests, 1)),
        Section("Methods", methods.test_paragraphs(tests)),
    ]
    _write(output, tests[0].analysis, sections, tests)
    return [*_test_tables(tests), conclusion]


def external_tests(
    sets: Sequence[Benchmark], options: ReportOptions, home: Comparison | None = None
) -> tuple[list[ExternalTest], list[str]]:
    """Those with scores by the measure that is ranked at `home`, and why the rest have none."""
    options = replace(options, subgroups=None if home else options.subgroups)
    options = replace(options, metric=home.pooled_measure.name) if home else options
    tests, untested = [], []
    for test in sets:
        measures = {measure.name: measure for measure in test.measures}
        how = measures.get(options.metric or "", test.measures[0])
        if any(how.fitted_to(r.cases).informative(r.cases).any() for r in test.records):
            tests.append(ExternalTest(Analysis(_comparison(test, options)), home))
        else:
            why = f"no case there counts for {how.title}" if test.records else "they are damaged"
            untested.append(f"The scores on {test.description['name']} are left out: {why}.")
    titles = [test.title for test in tests]
    for index, one in enumerate(tests):
        if titles.count(one.title) > 1:  # such as one folder before and after a mask was mended
            version = one.analysis.comparison.benchmark.folder.name.rpartition("-")[2]
            tests[index] = replace(one, mark=f" {version}")
    return tests, untested


def _comparison(benchmark: Benchmark, options: ReportOptions) -> Comparison:
    benchmark = without_personal_columns(benchmark, options.subgroups)
    return Comparison(benchmark if options.radiographs else for_passing_on(benchmark), options)


def _task_sections(analysis: Analysis) -> list[Section]:
    for name in (names := analysis.comparison.description["sections"]):
        require_choice("A task's section", name, SECTIONS)
    return [SECTIONS[name](analysis) for name in names]


def _test_tables(tests: Sequence[ExternalTest]) -> list[Table]:
    return [test.table(f"other-data-{position}") for position, test in enumerate(tests, 1)]


def _test_section(test: ExternalTest, position: int) -> Section:
    """The sections of a cross-validation as one, with their files under other names."""
    analysis, section = test.analysis, Section(f"Test on {test.title}")
    for inner in [
        answer.paired_section(analysis),
        *_task_sections(analysis),
        doubt_section(analysis),
        subgroup_section(analysis),
        provenance.missing_section(analysis.comparison.benchmark),
    ]:
        section.parts += [
            part if isinstance(part, str) else replace(part, name=f"test-{position}-{part.name}")
            for part in inner.parts
        ]
    return section


def _write(
    output: Path, analysis: Analysis, sections: Sequence[Section], tests: Sequence[ExternalTest]
) -> None:
    comparison = analysis.comparison
    description, summary = comparison.description, overview.summary_rows(comparison)
    for model, row in zip(comparison.models, summary, strict=True):
        row |= {f"{comparison.metric} on {test.title}": test.score_of(model) for test in tests}
    statistics = _statistics(analysis)
    statistics["tests"] = [{"name": t.title, **_statistics(t.analysis)} for t in tests]
    title = f"{description['name']}: {description['task']}"
    write_report(output, title, sections, summary, statistics, description["synthetic"])


def _statistics(analysis: Analysis) -> dict[str, Any]:
    comparison, margin = analysis.comparison, analysis.comparison.options.margin
    return comparison.ranking.as_json() | {
        "metric": comparison.metric,
        "synthetic": comparison.description["synthetic"],
        "best": comparison.best.id,
        "margin": margin,
        "cheapest_within_margin": answer.cheapest_within(analysis, margin).id,
        "tied_with_best": [model.id for model in answer.tied_with_leader(analysis)],
        "best_corrected": analysis.corrected and asdict(analysis.corrected),
        "paired": {
            model.id: {
                "score": asdict(analysis.scores[model]),
                "difference": asdict(difference.estimate),
                "p_values": {} if model is comparison.best else {"paired_t": difference.p},
            }
            for model, difference in analysis.differences.items()
        },
        "clinics": {
            name: {model.id: asdict(s) for model, s in scores.items() if not isnan(s.value)}
            for name, scores in analysis.by_clinic.items()
        },
        "missing": comparison.benchmark.unfinished,
    }
