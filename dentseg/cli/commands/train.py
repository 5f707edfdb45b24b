"""`dentseg train`: check every job, run them all, and say how each ended."""

from collections.abc import Sequence

from dentseg.benchmark.fold import Job, run_fold
from dentseg.cli.config.compose import as_yaml
from dentseg.cli.config.expand import compose_sweep
from dentseg.cli.config.overrides import read_command_line
from dentseg.cli.sweep.jobs import Planner, announce
from dentseg.cli.sweep.launch import (
    check_host_apart,
    is_launched,
    launch,
    resolve_jobs_per_gpu,
    run_in_sweep,
)
from dentseg.cli.sweep.summary import counted, job_titles, show_outcomes
from dentseg.errors import UserError
from dentseg.terminal import say


def main(arguments: Sequence[str]) -> int:
    """Returns 1 if any job is unfinished or damaged."""
    return int(not run_jobs(arguments)[1])


def run_jobs(arguments: Sequence[str]) -> tuple[list[Job], bool]:
    """The command's jobs, and whether all are whole now."""
    line, planner = read_command_line(arguments), Planner()
    if line.show_config:
        print(as_yaml(compose_sweep(line).configs[0]), end="")
        return [], True
    sweep = compose_sweep(line, folds_of=lambda config: planner.data(config).folds)
    launched, per_gpu = is_launched(sweep), sweep.configs[0]["per_gpu"]
    planner.runs_here = not (sweep.has_launcher or per_gpu)
    planned = [planner.job(config) for config in sweep.configs]
    # K-Means under two encoders is one job.
    distinct = list({job.folder: index for index, job in enumerate(planned)}.values())
    chosen = [index for index in distinct if not planned[index].folder.finished]
    jobs, waiting = ([planned[index] for index in indices] for indices in (distinct, chosen))
    if per_gpu and not sweep.has_launcher:
        check_host_apart(waiting)
    announce(jobs)
    if len(jobs) == 1 and not launched:
        if not waiting and (damage := jobs[0].folder.damage):
            raise UserError(damage)
        if not waiting:
            say(f"Finished already, so skipped: {jobs[0].folder.path}")
        else:
            run_fold(jobs[0])
        return jobs, True
    titles = job_titles(planned, sweep.overrides)
    try:
        if launched and chosen:
            launch(resolve_jobs_per_gpu(sweep, waiting), chosen)
        else:
            for job in counted(waiting, titles):
                run_in_sweep(job)
    finally:
        all_whole = show_outcomes(jobs, waiting, titles)
    return jobs, all_whole
