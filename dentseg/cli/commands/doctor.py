"""`dentseg doctor`: can this computer run a `train` command, and how long would a fold take?"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.cli.config.compose import Config
from dentseg.cli.config.expand import Sweep, compose_sweep
from dentseg.cli.config.overrides import read_command_line
from dentseg.cli.config.plain import user_path
from dentseg.cli.config.schema import job_settings
from dentseg.cli.doctor import host
from dentseg.cli.doctor.host import Finding
from dentseg.cli.doctor.trial import run_trial, without_weights
from dentseg.cli.main import explain
from dentseg.cli.sweep.jobs import Planner
from dentseg.cli.sweep.launch import is_launched, jobs_at_once
from dentseg.data.cache import cache_root
from dentseg.errors import UserError
from dentseg.methods import Run
from dentseg.methods.networks.base import NetworkMethod
from dentseg.methods.networks.hardware import CPU
from dentseg.methods.networks.loggers import fold_loggers
from dentseg.methods.storage import build_method
from dentseg.registry import readable_name
from dentseg.terminal import duration, muted, say

TUFTS_CASES = 1000  # what the estimates are for without data.root
BYTES_A_CASE = 100_000  # of its previews, or of its masks in a fold


def main(arguments: Sequence[str]) -> int:
    """Returns 1 if there is a fault."""
    sweep, faults = compose_sweep(read_command_line(arguments)), 0
    for finding in examine(sweep):
        say(f"{finding.status:7}{finding.topic:11}{finding.text}")
        faults += finding.status == "fault"
    say(f"{faults} fault{'s' * (faults > 1)} to mend." if faults else "No fault found.")
    return int(faults > 0)


def examine(sweep: Sweep) -> Iterator[Finding]:
    """The first job's settings stand for the sweep's, apart from its networks."""
    configs = sweep.configs
    settings, networks = job_settings(configs[0]), _networks(configs)
    found, device = host.device_finding(settings.device)
    yield found
    yield host.driver_finding()
    yield (precision := host.precision_finding(configs[0]["precision"], device or CPU))
    yield (compiler := host.compiler_finding(settings.compile, device or CPU))
    run = Run(0, Path())
    can_launch = True
    try:
        is_launched(sweep)
        run = replace(run, jobs=jobs_at_once(configs[0]), per_gpu=settings.jobs_per_gpu)
    except UserError as error:
        can_launch = False
        yield Finding("Jobs", str(error), "fault")
    by_name = {name: network for name, (network, _) in networks.items()}
    yield host.weights_finding(list(by_name.values()))

    planner, cases = Planner(quiet=True, runs_here=False), TUFTS_CASES
    yield (checked := _settings_finding(planner, configs))
    if checked.status == "fault":
        by_name = {}  # one of them may not build
    elif settings.data.root is not None:
        cases = len(planner.data(configs[0]).cases)
    yield from (memory := list(host.memory_findings(by_name, run, device or CPU)))
    runs_bytes, cache_bytes = _disk_needs(by_name, len(configs), cases)
    yield host.disk_finding(user_path("runs", settings.runs), runs_bytes, "runs=DIR")
    yield host.disk_finding(cache_root(), cache_bytes, "$DENTSEG_CACHE")

    has_fault = any(
        finding.status == "fault" for finding in (precision, compiler, checked, *memory)
    )
    if not networks:
        yield Finding("Training", "These settings train no network.")
    elif device and can_launch and not has_fault:
        network, config = next(iter(networks.values()))
        yield from _timing(planner, config, network, cases)
    else:
        yield Finding("Training", "Not tried, for the faults above.", "note")


def _settings_finding(planner: Planner, configs: Sequence[Config]) -> Finding:
    """By the checks of `train`, less its download."""
    try:
        with muted(), tempfile.TemporaryDirectory() as scratch:
            jobs = [planner.job(c | {"method": without_weights(c["method"])}) for c in configs]
            with fold_loggers(replace(jobs[0].run, folder=Path(scratch))):
                data = jobs[0].data
    except (UserError, OSError) as error:
        return Finding("Settings", explain(error), "fault")
    return Finding("Settings", f"Sound, for {len(data.cases)} cases of {data.name}.")


def _networks(configs: Sequence[Config]) -> Mapping[str, tuple[NetworkMethod, Config]]:
    """Each with the settings of one of its jobs. Namesakes with other settings are numbered."""
    found: dict[str, tuple[NetworkMethod, Config]] = {}
    for config in {repr(c["method"]): c for c in configs}.values():
        method, name = build_method(config["method"]), readable_name(config["method"])
        if isinstance(method, NetworkMethod):
            found[f"{name} ({len(found) + 1})" if name in found else name] = method, config
    return found


def _disk_needs(networks: Mapping[str, NetworkMethod], jobs: int, cases: int) -> tuple[int, int]:
    """Of the runs folder, where one checkpoint is written beside the last, and of the cache."""
    weights = [4 * n.parameter_count() for n in networks.values()] or [0]
    runs = jobs * sum(weights) // len(weights) + 6 * max(weights) + cases * BYTES_A_CASE
    pixels = sum(width * height for width, height in {n.recipe.size for n in networks.values()})
    return runs, cases * (BYTES_A_CASE + 2 * pixels)


def _timing(
    planner: Planner, config: Config, network: NetworkMethod, cases: int
) -> Iterator[Finding]:
    name, data = readable_name(config["method"]), planner.data(config)
    try:
        job = planner.job(config | {"method": without_weights(config["method"])})
        with muted():
            pace = run_trial(replace(job, run=replace(job.run, per_gpu=None)))
    except Exception as error:  # whatever it is, a fold would meet it too
        cause = explain(error).strip().partition("\n")[0]
        remedy = "" if isinstance(error, UserError | OSError) else " `train` shows the traceback."
        yield Finding("Training", f"{name} failed: {cause}{remedy}", "fault")
        return
    rate = network.recipe.batch_size / pace.seconds_a_step
    yield Finding("Training", f"{pace.steps} steps of {name}, at {rate:.1f} images a second.")
    scored = 0 if job.fold == "all" else cases // data.folds
    seconds = pace.fold_seconds(network, cases - scored, scored)
    size = f"{cases:,} cases" + (", as Tufts has" if config["data"]["root"] is None else "")
    yield Finding("A fold", f"About {duration(seconds)} for {size}, with no other job running.")
