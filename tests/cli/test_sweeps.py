import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from helpers import (
    DENTSEG,
    MOBILENET,
    SMALL_DECODER,
    SMALL_NETWORK,
    SMALL_RECIPE,
    finished,
    result,
    run,
    start_forked,
    table,
    train,
)
from safetensors.torch import load_file

from dentseg.cli.commands.status import seconds_left
from dentseg.cli.main import main
from dentseg.cli.sweep import launch, slots
from dentseg.files import write_json
from dentseg.methods.networks.module import NetworkModule
from dentseg.runs.writing import FoldFolder

# Each source of state that a checkpoint must carry: a schedule, workers, random views, an average,
# and the best epoch so far.
SWEEP = ["-m", *SMALL_NETWORK, "epochs=4", "fold=0,1", "schedule=one-cycle", "workers=1"]
SWEEP += ["accumulate=2", "+views.turned=[{name:Rotate,p:1.0}]", "refine.weight_average=0.9"]
SWEEP += ["validation=0.25", "callbacks=early_stopping", "trainer.gradient_clip_val=1"]

# Kills the process at the Nth call of a function, or half-way through the Nth write of a file.
KILLER = """
import os, pathlib, signal, sys
from dentseg.cli.main import main
from dentseg import files
from dentseg.methods.networks.module import NetworkModule
from dentseg.tasks.teeth import Teeth

where, countdown = sys.argv[1], int(sys.argv[2])

def count(partial=None):
    global countdown
    countdown -= 1
    if not countdown:
        if partial:
            os.truncate(partial, partial.stat().st_size // 2)
        os.killpg(0, signal.SIGKILL)

def before(owner, name, hook):
    original = getattr(owner, name)
    setattr(owner, name, lambda *a, **k: (hook(*a), original(*a, **k))[1])

if where == "step":
    before(NetworkModule, "on_train_batch_end", lambda *_: count())
elif where == "score":
    before(Teeth, "score", lambda *_: count())
else:
    before(pathlib.Path, "replace", lambda old, new: new.name == where and count(old))
sys.exit(main(sys.argv[3:]))
"""


def outcome(runs):
    return [
        (
            fold.relative_to(runs),
            result(fold)["metrics"],
            (fold / "model/weights.safetensors").read_bytes(),
            (fold / "history.csv").read_text(),
        )
        for fold in finished(runs)
    ]


def run_in_new_interpreter(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, start_new_session=True).returncode


def run_in_fork(script, *arguments):
    def execute_script():
        sys.argv[1:] = arguments
        exec(script, {})

    process = start_forked(execute_script)
    process.join(timeout=300)
    process.kill()
    return process.exitcode


def test_a_sweep_killed_again_and_again_ends_like_an_unbroken_one(small_set, capsys):
    train(small_set, "unbroken", *SWEEP)
    command = ["train", f"data.root={small_set}", "runs=broken", *SWEEP]
    kills = [("step", 11, 0), ("checkpoint.ckpt", 2, 0), ("score", 2, 0), ("result.json", 2, 1)]
    for where, count, folds_done in kills:
        # One restart has a fresh interpreter, which shares no state with the unbroken sweep.
        run_script = run_in_new_interpreter if where == "score" else run_in_fork
        assert run_script(KILLER, where, str(count), *command) == -signal.SIGKILL
        assert len(finished("broken")) == folds_done
        (checkpoint,) = Path("broken").rglob("checkpoint.ckpt")
        assert torch.load(checkpoint, weights_only=True)["history"]
    capsys.readouterr()
    run(*command)
    assert "1 done, 1 skipped, 0 failed." in capsys.readouterr().out
    assert outcome("broken") == outcome("unbroken")
    log = (finished("broken")[0] / "train.log").read_text()
    assert "Resuming after epoch 1" in log
    assert "Resuming after epoch 2" in log
    assert not [*Path("broken").rglob("*.ckpt"), *Path("broken").rglob(".partial-*")]


def test_dropout_and_early_stopping_resume_exactly(small_set, monkeypatch):
    settings = [*SMALL_NETWORK, "task=restorations", "method=cnn", "epochs=4"]
    train(small_set, "unbroken", *settings)
    with monkeypatch.context() as patch:
        start = NetworkModule.on_train_epoch_start
        patch.setattr(
            NetworkModule,
            "on_train_epoch_start",
            lambda s: sys.exit() if s.current_epoch else start(s),
        )
        assert main(["train", f"data.root={small_set}", "runs=broken", *settings]) == 130
    train(small_set, "broken", *settings)
    assert outcome("broken") == outcome("unbroken")


def test_ctrl_c_stops_the_whole_sweep(small_set, monkeypatch):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    monkeypatch.setattr(
        NetworkModule, "on_train_epoch_end", lambda _: signal.raise_signal(signal.SIGINT)
    )
    try:
        assert main(["train", f"data.root={small_set}", "-m", *SMALL_NETWORK, "fold=0,1"]) == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(list(Path("runs").rglob("train.log"))) == 1


def test_a_failure_is_shown_and_kept_and_the_others_go_on(small_set, capsys):
    assert main(["train", f"data.root={small_set}", "-m", *SMALL_NETWORK, "lr=1e30,1e-3"]) == 1
    shown = capsys.readouterr()
    assert "failed: The loss turned NaN" in shown.err
    assert "1 done, 0 skipped, 1 failed." in shown.out
    assert "Traceback" in next(Path("runs").rglob("error.txt")).read_text()
    run("status")
    assert "NaN" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["checkpoint.ckpt", "weights.safetensors", "cases.csv", "result.json"]
)
def test_a_full_disk_leaves_no_finished_record(small_set, monkeypatch, refused, name):
    def failing(original, position):
        def write(*arguments):
            if arguments[position].name == name:
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*arguments)

        return write

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing(Path.replace, 1))
        patch.setattr(Path, "write_bytes", failing(Path.write_bytes, 0))
        assert "disk is full" in refused("train", f"data.root={small_set}", *SMALL_NETWORK)
    assert not finished("runs")
    (fold,) = train(small_set, "runs", *SMALL_NETWORK)
    assert not (fold / "error.txt").exists()


def test_out_of_memory_names_the_settings(small_set, monkeypatch, refused):
    monkeypatch.setattr(NetworkModule, "training_step", lambda *_: torch.empty(10**15))
    assert "batch_size=2 accumulate=2" in refused("train", f"data.root={small_set}", *SMALL_NETWORK)


def test_processes_that_start_together_fit_each_fold_once(small_set, tmp_path):
    command = [*DENTSEG, "train", f"data.root={small_set}", "-m", "method=atlas", "fold=0,1,2"]
    cold = os.environ | {"DENTSEG_CACHE": str(tmp_path / "cache")}
    processes = [subprocess.Popen(command + extra, env=cold) for extra in ([], [], ["jobs=2"])]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert [(f / "train.log").read_text().count("fitting on") for f in finished("runs")] == [
        1,
        1,
        1,
    ]


@pytest.mark.slow
def test_jobs_in_parallel_share_the_cores_and_may_use_workers(small_set):
    settings = ["-m", *SMALL_NETWORK, "fold=0,1", "jobs=2", "workers=1"]
    command = [*DENTSEG, "train", f"data.root={small_set}", *settings]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True)
    assert [result(fold)["hardware"].split(", ")[-1] for fold in finished("runs")] == [
        "1 thread"
    ] * 2
    assert [result(fold)["jobs_at_once"] for fold in finished("runs")] == [2, 2]


def test_each_job_takes_the_next_free_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with slots.free_gpu(2) as first:
        with slots.free_gpu(2) as second, slots.free_gpu(2) as third:
            assert (first[0], second[0], third[0]) == ("cuda:0", "cuda:1", "cuda:0")
        with slots.free_gpu(2) as freed:
            assert freed == ("cuda:1", 1)


def test_a_lone_job_on_a_lone_gpu_waits_for_its_place_too(small_set, monkeypatch):
    asked = []
    monkeypatch.setattr(launch, "visible_gpus", lambda: ["0"])
    monkeypatch.setattr(launch, "free_gpu", lambda n, _: asked.append(n) or nullcontext(("cpu", 1)))
    assert train(small_set, "runs", "method=atlas", "per_gpu=1")
    assert asked == [1]


def test_time_left_by_hand(tmp_path):
    done, running, waiting = (FoldFolder.at(tmp_path, "model", 0, fold) for fold in range(3))
    write_json(done.path / "result.json", {"seconds": 100})
    write_json(running.path / "progress.json", {"epoch": 3, "epochs": 10, "seconds_an_epoch": 10})
    assert seconds_left({done: "done", running: "running", waiting: "waiting"}) == 170
    with running.exclusively():
        assert (running.running, waiting.running) == (True, False)


def test_efficientnet_on_two_ranks_scores_each_case_once(small_set):
    settings = [*SMALL_RECIPE, SMALL_DECODER, "encoder=efficientnet-b0", "encoder.source=smp"]
    settings += ["devices=2"]
    settings += ["folds=3", "fold=1", "epochs=2"]  # 21 samples, which two ranks cannot share evenly
    few_files = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]  # fewer than it has tensors
    subprocess.run([*few_files, *DENTSEG, "train", f"data.root={small_set}", *settings], check=True)
    (fold,) = finished("runs")
    split = table(fold.parents[2] / "split.csv")
    assert (
        table(fold / "cases.csv").case.tolist() == split[split.fold == 1].image.astype(str).tolist()
    )
    first, second = table(fold / "history.csv").loss
    assert second < first
    weights = load_file(fold / "model/weights.safetensors")
    assert weights["body.encoder._bn0.num_batches_tracked"] == 2 * 6


@pytest.mark.slow
def test_twenty_jobs_end_within_a_tenth_of_the_first_ones_memory(small_set):
    script = """
import sys, psutil
from dentseg.cli import main as cli
from dentseg.cli.commands import train
run = train.run_in_sweep
train.run_in_sweep = lambda job: (run(job), print("RSS", psutil.Process().memory_info().rss))
sys.exit(cli.main(sys.argv[1:]))
"""
    settings = [
        "train",
        f"data.root={small_set}",
        "-m",
        *MOBILENET,
        "seed=range(20)",
        "batch_size=24",
    ]
    done = subprocess.run(
        [sys.executable, "-c", script, *settings], capture_output=True, text=True, check=True
    )
    sizes = [int(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("RSS")]
    assert len(sizes) == 20
    assert sizes[-1] < 1.1 * sizes[0]


@pytest.mark.slurm
@pytest.mark.skipif(not shutil.which("sbatch"), reason="needs scripts/local-slurm.sh")
def test_a_preempted_slurm_job_is_requeued_and_resumes(small_set):
    settings = ["-m", *MOBILENET, "epochs=40", "fold=0,1", "workers=1"]
    train(small_set, "unbroken", *settings)
    cluster = ["partition=main", "gres=null", "cpus_per_task=1", "mem_gb=3", "timeout_min=20"]
    launcher = ["hydra/launcher=slurm", *(f"hydra.launcher.{setting}" for setting in cluster)]
    sweep = subprocess.Popen([*DENTSEG, "train", f"data.root={small_set}", *settings, *launcher])
    try:
        deadline = time.monotonic() + 180
        while not any(Path("runs").rglob("progress.json")):
            assert sweep.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        subprocess.run(
            ["sbatch", "--partition=urgent", "--exclusive", "--mem=100", "--wrap=sleep 3"],
            check=True,
        )
        assert sweep.wait(timeout=600) == 0
    finally:
        sweep.kill()
    assert any(
        "Resuming after epoch" in (fold / "train.log").read_text() for fold in finished("runs")
    )
    assert outcome("runs") == outcome("unbroken")
