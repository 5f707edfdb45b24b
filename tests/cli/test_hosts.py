"""GPUs, compilers, clusters and trackers, through stand-ins."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import DENTSEG, SMALL_NETWORK, SMALL_RECIPE, finished, result, run, table, train
from pytorch_lightning.loggers import WandbLogger

from dentseg import parallel
from dentseg.cli.commands import train as train_command
from dentseg.cli.config.expand import compose_inspection
from dentseg.cli.main import main
from dentseg.cli.sweep import launch, slots
from dentseg.methods.networks import cost, gpus, hardware, turns
from dentseg.methods.networks.callbacks import compiling
from dentseg.methods.networks.module import NetworkModule
from dentseg.methods.storage import build_method

AUTO = [setting for setting in SMALL_NETWORK if setting != "device=cpu"]
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="stands in for a GPU")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Give the computer a card. A kernel on it fails, since none is there."""

    def with_card(line, seen=True, built="13.2"):
        tool = tmp_path / "bin/nvidia-smi"
        tool.parent.mkdir(exist_ok=True)
        tool.write_text(f"#!/bin/sh\necho '{line}'")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # as under Slurm
        monkeypatch.setattr(torch.version, "cuda", built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: seen)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(seen))

    return with_card


@no_gpu
@pytest.mark.parametrize(
    ("card", "built", "words"),
    [
        ("Tesla V100, 580.65.06, 7.0", "13.2", ["leaves out the Tesla V100", "+cu126"]),
        ("NVIDIA A100, 550.54.15, 8.0", "13.2", ["driver 580", "has 550.54.15", "+cu126"]),
        ("NVIDIA A100, 470.1", "13.2", ["Update the driver to 525", "+cu126"]),
        ("RTX 5090, 570.1, 12.0", "13.2", ["Update the driver to 580. To use the CPU"]),
        ("RTX 5090, 580.1, 12.0", "12.6", ["older than the RTX 5090", "+cu132"]),
        ("Tesla K80, 470.1, 3.7", "13.2", ["No build"]),
        ("NVIDIA H100, 580.1, 9.0", "13.2", ["cannot run on cuda:0", "another program"]),
    ],
)
def test_a_gpu_that_cannot_run_is_named_with_its_remedy(
    small_set, host, refused, card, built, words
):
    host(card, built=built)
    message = refused("train", f"data.root={small_set}", *AUTO)
    assert all(word in message for word in words), message
    assert not Path("runs").exists()


@no_gpu
def test_predict_goes_on_without_such_a_gpu(unet, small_set, host, refused, capsys):
    host("Tesla V100, 580.65.06, 7.0")
    command = ["predict", f"model={unet}", f"input={small_set}/images/0.png", "output=out"]
    run(*command)
    assert capsys.readouterr().out.count("Running on the CPU. PyTorch") == 1
    message = refused(*command, "device=cuda")
    assert "torch==2.14.1+cu126 torchvision==0.29.1+cu126" in message
    assert "damaged" not in message


@no_gpu
def test_training_on_the_cpu_beside_a_gpu_says_so_first(small_set, host, capsys):
    host("NVIDIA A100, 580.1, 8.0", seen=False, built=None)
    train(small_set, "runs", *AUTO)
    before = capsys.readouterr().out.partition("Epoch 1")[0]
    assert re.search(r"Warning: this trains on the CPU.*without CUDA.*\+cu132", before)
    assert main(["doctor", "method=otsu", f"data.root={small_set}"]) == 1
    assert re.search(r"fault +Device.*\+cu132", capsys.readouterr().out)
    train(small_set, "chosen", *SMALL_NETWORK)
    assert "Warning" not in capsys.readouterr().out


@no_gpu
def test_a_gpu_without_a_driver_shows_on_the_bus(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "PCI_DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text("0x10de\n")
    (tmp_path / "card/class").write_text("0x040300\n")  # its sound
    assert gpus.unseen_gpu() is None
    (tmp_path / "card/class").write_text("0x030200\n")
    assert "--gpus all" in gpus.unseen_gpu()


def test_fp16_and_mps_are_refused_where_they_cannot_run(small_set, refused, monkeypatch):
    command = ["train", f"data.root={small_set}", *SMALL_NETWORK]
    assert "fp16 needs a GPU" in refused(*command, "precision=fp16")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "no Apple GPU" in refused(*command, "device=mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert hardware.pick_precision("auto", hardware.pick_device("mps")) == "fp32"


def test_a_gpus_workers_follow_the_cores_and_not_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    gpu = torch.device("cuda")
    assert [hardware.pick_workers("auto", gpu, jobs) for jobs in (1, 4, 24)] == [11, 2, 0]
    assert parallel.cores() == 1


@pytest.fixture
def compiler(monkeypatch):
    """PyTorch's tracing with a backend of the test's, which is handed each graph."""
    monkeypatch.setattr(compiling, "compiler_fault", lambda _: None)
    monkeypatch.setattr("dentseg.methods.networks.base.compiler_fault", lambda _: None)
    monkeypatch.setattr(compiling, "COMPILING_DEVICES", ("cpu",))
    real = torch.compile
    return lambda backend: monkeypatch.setattr(
        torch, "compile", lambda network, **options: real(network, backend=backend, **options)
    )


CNN = [setting for setting in SMALL_RECIPE if not setting.startswith("encoder")]
CNN += ["task=restorations", "method=cnn", "method.patience=0", "epochs=4"]


def test_compiling_happens_once_and_only_where_it_repays(small_set, compiler, monkeypatch):
    graphs = []
    compiler(lambda graph, inputs: graphs.append(graph) or graph.forward)
    settings = [*CNN, "batch_size=5", "validation=0.25"]  # 6 cases: a full batch and a partial one
    (short,) = train(small_set, "short", *settings)
    assert (len(graphs), result(short)["choices"]["compiled"]) == (0, False)
    monkeypatch.setattr(compiling, "SECONDS_THAT_REPAY", 0)
    (long,) = train(small_set, "long", *settings)
    assert (len(graphs), result(long)["choices"]["compiled"]) == (1, True)
    assert table(long / "history.csv").equals(table(short / "history.csv"))


def test_a_failing_compiler_is_left_out_unless_it_was_asked_for(
    small_set, compiler, monkeypatch, refused
):
    def backend(graph, inputs):
        raise OSError("Python.h: No such file")

    compiler(backend)
    monkeypatch.setattr(compiling, "SECONDS_THAT_REPAY", 0)
    (fold,) = train(small_set, "runs", *CNN)
    assert result(fold)["choices"]["compiled"] is False
    assert re.search("without compiling.*Python.h", (fold / "train.log").read_text())
    assert "Python.h" in refused("train", f"data.root={small_set}", *CNN, "seed=1", "compile=true")


def test_missing_headers_are_found_before_the_work(small_set, monkeypatch, refused):
    monkeypatch.setenv("CXX", sys.executable)
    monkeypatch.setattr(compiling, "sysconfig", SimpleNamespace(get_path=lambda _: "nowhere"))
    assert "python3-dev" in refused("train", f"data.root={small_set}", *CNN, "compile=true")
    assert not Path("runs").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_signal_to_every_process_is_a_stop_and_no_failure(small_set, number):
    # submitit's handler: it takes a moment to requeue the job, and exits.
    script = (
        "import signal, sys, time; from dentseg.cli.main import main; "
        "signal.signal(signal.SIGUSR2, lambda *_: (time.sleep(1), print('Requeued'), exit(-1))); "
        "sys.exit(main(sys.argv[1:]))"
    )
    settings = ["train", f"data.root={small_set}", *SMALL_NETWORK, "workers=2", "epochs=500"]
    job = subprocess.Popen(
        [sys.executable, "-u", "-c", script, *settings], stdout=subprocess.PIPE, text=True
    )
    workers = []
    try:
        for line in job.stdout:
            if line.startswith(("Epoch 1/", "Epoch 3/")):
                workers.append({child.pid for child in psutil.Process(job.pid).children()})
            if len(workers) == 2:
                break
        for pid in [*workers[1], job.pid]:
            os.kill(pid, number)
        assert job.communicate(timeout=60)[0].count("Requeued") == (number == signal.SIGUSR2)
    finally:
        job.kill()
    assert job.returncode == 130
    assert len(workers[0]) == 2
    assert workers[0] == workers[1], "the workers last from epoch to epoch"
    assert not any(Path("runs").rglob("error.txt"))
    assert any(Path("runs").rglob("checkpoint.ckpt"))


def test_a_submit_host_needs_no_gpu(small_set, monkeypatch):
    submitted = []
    monkeypatch.setattr(train_command, "launch", lambda _, chosen: submitted.extend(chosen))
    settings = [*AUTO, "device=cuda", "precision=fp16", "-m", "fold=0,1", "hydra/launcher=slurm"]
    main(["train", f"data.root={small_set}", *settings])
    assert submitted == [0, 1]


@pytest.mark.slow
def test_spawned_loaders_work_under_joblib(small_set, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import dentseg.parallel; dentseg.parallel.START_METHOD = 'spawn'"
    )
    settings = [f"data.root={small_set}", *SMALL_NETWORK, "epochs=2", "workers=1", "jobs=2"]
    spawning = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([*DENTSEG, "train", *settings], env=spawning, check=True)
    (plain,) = train(small_set, "plain", *SMALL_NETWORK, "epochs=2")
    assert table(finished("runs")[0] / "history.csv").equals(table(plain / "history.csv"))


def test_each_fold_is_a_wandb_run_of_its_own(small_set, monkeypatch):
    ended = []

    def start(logger, name, **_):
        logger._experiment = SimpleNamespace(
            finish=lambda exit_code: ended.append((name, exit_code))
        )

    monkeypatch.setattr(WandbLogger, "__init__", start)
    for method in ("log_metrics", "log_graph", "finalize"):
        monkeypatch.setattr(WandbLogger, method, lambda *_, **__: None)
    monkeypatch.setattr(WandbLogger, "experiment", None)
    main(["train", f"data.root={small_set}", "-m", *SMALL_NETWORK, "lr=1e30,1e-3", "logger=wandb"])
    assert [code for _, code in ended] == [1, 0]
    assert ended[0][0] != ended[1][0]


def test_out_of_memory_beside_another_job_lowers_per_gpu(small_set, monkeypatch, capsys):
    monkeypatch.setattr(NetworkModule, "training_step", lambda *_: torch.empty(10**15))
    monkeypatch.setattr(launch, "visible_gpus", lambda: ["0"])
    monkeypatch.setattr(launch, "free_gpu", lambda *_: nullcontext(("cpu", 1)))
    monkeypatch.setattr(launch, "jobs_at_once", lambda _: 1)  # in this process
    monkeypatch.setattr(train_command, "check_host_apart", lambda _: None)  # it imports torch anew
    assert main(["train", f"data.root={small_set}", *AUTO, "per_gpu=2"]) == 1
    message = capsys.readouterr().err
    assert "per_gpu=1" in message
    assert "batch_size" not in message


def test_the_estimated_memory_by_hand():
    settings = ["task=restorations", "method=cnn", "width=64", "height=64", "batch_size=1000"]
    network = build_method(compose_inspection(settings).method)
    # A block keeps its input, its ReLUs' outputs, and its pooling's 8-byte indices.
    blocks = [(3, [32], 64), (32, [64], 32), (64, [128], 16), (128, [256, 512], 8)]
    floats = sum(side**2 * (first + sum(rest) + rest[-1] / 2) for first, rest, side in blocks)
    expected = 1000 * 4 * (floats + 512 * 4**2) + 16 * network.parameter_count() + 1e9
    assert network.training_bytes("fp32") == pytest.approx(expected, rel=0.005)


def test_a_large_job_takes_the_whole_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    card = SimpleNamespace(total_memory=24e9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    b7 = build_method(compose_inspection(["encoder=efficientnet-b7"]).method).training_bytes()
    with slots.free_gpu(2, b7) as large, slots.free_gpu(2, 4e9) as one, slots.free_gpu(2) as two:
        assert (large, one, two) == (("cuda:0", 2), ("cuda:1", 1), ("cuda:1", 1))


def test_latency_is_timed_while_the_other_job_pauses(tmp_path, monkeypatch):
    events, done = [], threading.Event()

    def other_job():
        own = turns.Turns(tmp_path, "other")
        with own.working():
            while not done.is_set():
                events.append("epoch starts")
                time.sleep(0.1)
                events.append("epoch ends")
                own.give_way()
                started.set()

    started, own = threading.Event(), turns.Turns(tmp_path, "timed")
    monkeypatch.setattr(cost, "turns_on", lambda _: own)
    monkeypatch.setattr(
        cost, "_seconds", lambda *_: events.append("timed") or time.sleep(0.03) or 1
    )
    network = torch.nn.Flatten()
    network.weight = torch.nn.Parameter(torch.zeros(1))
    with own.working():
        (thread := threading.Thread(target=other_job)).start()
        started.wait()
        assert cost.measured_cost(network, (4, 4))["latency_ms"] == 1000
        done.set()
        thread.join()
    first = events.index("timed")
    assert events[first - 1 : first + 7] == ["epoch ends", *["timed"] * 7]

    monkeypatch.setattr(turns, "LONGEST_WAIT", 0.05)
    with turns.Turns(tmp_path, "suspended").working():
        assert cost.measured_cost(network, (4, 4))["latency_ms"] is None


@pytest.mark.parametrize(
    "setting",
    [
        *("device=gpu", "encoder.source=hub", "decoder.channels=[1]", "lr=fast", "fold=7"),
        *("data.root=nowhere", "refine.mirror=3", "task=restorations method=cnn method.patience=x"),
    ],
)
def test_a_bad_value_is_refused_before_torch_is_imported(small_set, setting):
    script = (
        "import sys, dentseg.cli.main as m; print(m.main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "train", f"data.root={small_set}", *setting.split()]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith("1 False\n")


def test_doctor_passes_a_host_without_a_gpu_and_leaves_nothing(small_set, capsys):
    run("doctor", f"data.root={small_set}", *SMALL_NETWORK)
    shown = capsys.readouterr().out
    topics = [line[7:18].strip() for line in shown.splitlines()[:-1]]
    assert set(topics) >= {"Device", "Driver", "Precision", "Compiler", "Memory", "Disk", "Weights"}
    assert re.search(r"A fold +About \d+ s for 10 cases", shown)
    assert not any(Path().iterdir())


def test_doctor_gives_each_fault_its_remedy(small_set, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    Path("file").touch()
    settings = ["device=cpu", "batch_size=100000", "runs=file/runs", f"data.root={small_set}"]
    assert main(["doctor", *settings]) == 1
    shown = capsys.readouterr().out
    remedies = {"Memory": "batch_size=50000", "Weights": "dentseg stage", "Disk": "runs=DIR"}
    for topic, remedy in remedies.items():
        assert re.search(rf"fault +{topic} .*{remedy}", shown)
    assert "Not tried" in shown


@pytest.mark.parametrize(
    "setting",
    [
        "data.root=nowhere",
        "+decoder.options.odd=1",
        "+loggers.mine._target_=no.Such",
        "devices=2 jobs=2",
    ],
)
def test_doctor_finds_what_train_would_refuse(small_set, capsys, setting):
    assert main(["doctor", f"data.root={small_set}", *SMALL_NETWORK, *setting.split()]) == 1
    assert re.search("fault +(Settings|Jobs)", capsys.readouterr().out)


def test_per_gpu_is_refused_once_for_what_the_host_lacks(small_set, monkeypatch, refused):
    monkeypatch.setattr(launch, "visible_gpus", lambda: ["0"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "fp16" in refused(
        "train", f"data.root={small_set}", *AUTO, "per_gpu=1", "precision=fp16"
    )


@pytest.mark.slow
def test_a_failing_rank_ends_its_workers(small_set):
    settings = [*SMALL_NETWORK, "devices=2", "workers=1", "lr=1e30"]
    command = [*DENTSEG, "train", f"data.root={small_set}", *settings]
    assert "NaN" in subprocess.run(command, capture_output=True, text=True, timeout=200).stderr
