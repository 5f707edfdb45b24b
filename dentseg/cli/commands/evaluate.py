"""`dentseg evaluate`: a report for each benchmark, or for a table of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dentseg.cli.config.compose import compose_one
from dentseg.cli.config.plain import user_path, user_paths
from dentseg.data.settings import FolderSettings
from dentseg.data.sources import distinct_names
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import Notation
from dentseg.errors import UserError, shortlist
from dentseg.report.build import report_benchmark, report_tests
from dentseg.report.comparison import ReportOptions
from dentseg.report.page import exclusively, make_room, write_page
from dentseg.report.parts import Section, Table
from dentseg.report.scores import report_scores
from dentseg.runs.external_tests import tests_of
from dentseg.runs.reading import Benchmark, benchmark_folders, read_benchmark
from dentseg.settings import Checked, PositiveOrZero, Text, validate
from dentseg.terminal import say, show_rows

if TYPE_CHECKING:
    from dentseg.benchmark.external_test import Tester

RECORDS_ONLY = ("metric", "margin", "subgroups", "radiographs", "notation", "test", "model")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Checked):
    """Those of `evaluate`."""

    runs: Text
    output: Text | None
    metric: Text | None
    margin: PositiveOrZero | None
    subgroups: list[Text] | None
    radiographs: bool
    notation: Notation
    scores: Text | None
    higher_is_better: bool
    model: Text | list[Text] | None
    test: FolderSettings
    device: str
    cuda_graphs: bool | Literal["auto"]
    trust: Text | None


def main(arguments: Sequence[str]) -> None:
    """Writes the report, after scoring the external test set if there is one."""
    evaluate(arguments)


def evaluate(arguments: Sequence[str]) -> Path:
    """Returns the report's page."""
    settings = validate(EvaluateSettings, compose_one("evaluate", arguments))
    _refuse_idle(settings, [argument.partition("=")[0].lstrip("+") for argument in arguments])
    runs = user_path("runs", settings.runs)
    output = runs / "report" if settings.output is None else user_path("output", settings.output)
    if settings.scores is not None:
        table = user_path("scores", settings.scores)
        with exclusively(output):
            _show(report_scores(table, output, settings.higher_is_better))
    elif settings.model is not None:
        _report_models(settings, runs, output)
    else:
        _report_records(settings, runs, output)
    say(f"Report: {(page := (output / 'report.html').resolve())}")
    return page


def _refuse_idle(settings: EvaluateSettings, given: Sequence[str]) -> None:
    for key in given:
        group = key.partition(".")[0]
        if settings.scores is not None and group in RECORDS_ONLY:
            raise UserError(f"{key} is for records, and has no effect on scores=. Leave it out.")
        if settings.scores is None and key == "higher_is_better":
            raise UserError("higher_is_better is for scores=TABLE. A task knows its own measures.")
        if (
            settings.test.root is None
            and group in ("test", "model", "cuda_graphs")
            and key != "test.root"
        ):
            raise UserError(f"{key} has no effect without test.root.")
        if key.startswith("hydra"):
            raise UserError(f"dentseg does not use {key}. The report goes to output=DIR.")


def _report_records(settings: EvaluateSettings, runs: Path, output: Path) -> None:
    testers = _testers(settings, runs)
    benchmarks = _read(runs, will_test=bool(testers))
    options = _options(settings, benchmarks)
    for tester in testers:
        tester.score_benchmarks(benchmarks)
    if not (scored := [one for one in benchmarks if one.records or tests_of(one)]):
        raise UserError("Models of fold=all need a test.root that they were not trained on.")
    with exclusively(output):
        _report(scored, output, options)


def _report_models(settings: EvaluateSettings, runs: Path, output: Path) -> None:
    models = user_paths("model", settings.model or "")
    tests = [tester.score_models(models) for tester in _testers(settings, runs)]
    with exclusively(output):
        _show(report_tests(tests, output, _options(settings, tests)))


def _options(settings: EvaluateSettings, benchmarks: Sequence[Benchmark]) -> ReportOptions:
    numbered = any(benchmark.description["target"] == Mouth.kind for benchmark in benchmarks)
    if settings.notation != "fdi" and not numbered:
        raise UserError("notation has no effect: no benchmark here numbers teeth. Leave it out.")
    margin = settings.margin or 0
    return ReportOptions(
        settings.metric, margin, settings.subgroups, settings.radiographs, settings.notation
    )


def _testers(settings: EvaluateSettings, runs: Path) -> list["Tester"]:
    """One for each folder, since a score pooled over two clinics describes neither."""
    if settings.test.root is None:
        return []
    from dentseg.benchmark.external_test import Tester  # it imports the methods

    roots, trust = user_paths("test.root", settings.test.root), (settings.trust or "").split(",")
    if missing := [root for root in roots if not root.is_dir()]:
        raise UserError(f"The folder {missing[0]} of test.root does not exist.")
    if len(roots) > 1 and settings.test.name:
        raise UserError("test.name names one test set. Leave it out, or score each by itself.")
    names = distinct_names([root.resolve() for root in roots])
    rules = [replace(settings.test, name=settings.test.name or name) for name in names]
    return [
        Tester(*one, runs, settings.device, trust, settings.cuda_graphs)
        for one in zip(roots, rules, strict=True)
    ]


def _report(benchmarks: Sequence[Benchmark], output: Path, options: ReportOptions) -> None:
    if len(benchmarks) == 1:
        _show(report_benchmark(benchmarks[0], output, options))
        return

    names = [benchmark.folder.name for benchmark in benchmarks]
    for benchmark, name in zip(benchmarks, names, strict=True):
        try:
            _show([*report_benchmark(benchmark, output / name, options), ""])
        except UserError as error:
            raise UserError(f"{error} To report one benchmark, name its folder as runs.") from error
    # What an earlier report of a single benchmark left here would now mislead.
    make_room(output, ["report.html"])
    note = "These differ in their data, task or split, so each is ranked by itself."
    write_page(output / "report.html", "Benchmarks", [Section("Why several", [note])], links=names)


def _read(runs: Path, will_test: bool) -> list[Benchmark]:
    benchmarks, gaps = [], []
    for folder in benchmark_folders(runs):
        try:
            benchmark = read_benchmark(folder)
        except UserError as error:
            gaps.append(str(error))
            continue
        if benchmark.records or (benchmark.fitted_on_all and (will_test or tests_of(benchmark))):
            benchmarks.append(benchmark)
        else:
            gaps += [f"{folder.name} has only fold=all, which needs test.root=DIR"] * bool(
                benchmark.fitted_on_all
            )
            gaps += [f"{folder.name}/{run}: {why}" for run, why in benchmark.unfinished.items()]
    if not benchmarks:
        found = f" Found: {shortlist(gaps, 5)}" if gaps else ""
        raise UserError(
            f"No fold in {runs} is finished and scored. Run `dentseg train` first.{found}"
        )
    for gap in gaps:
        say(gap)
    return benchmarks


def _show(parts: Sequence[str | Table]) -> None:
    for part in parts:
        if isinstance(part, Table):
            show_rows(part.rows)
        say(part.caption if isinstance(part, Table) else part)
