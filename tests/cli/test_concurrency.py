from contextlib import nullcontext

import pytest
from helpers import train

from dentseg.cli.sweep import launch
from dentseg.cli.sweep.concurrency import choose_jobs_per_gpu

GB = 10**9


@pytest.mark.parametrize(
    ("job_gigabytes", "gpu_gigabytes", "core_count", "expected"),
    [
        ([4], [80], 16, 5),  # limited by the cores
        ([4], [80, 80], 16, 2),
        ([7, 28], [80, 24], 64, 3),  # by the smallest job on the smallest GPU
        ([0, 7], [16], 64, 2),  # a baseline does not count
        ([1], [80], 256, 8),
        ([30], [16], 2, 1),
    ],
)
def test_jobs_per_gpu_matches_hand_calculation(job_gigabytes, gpu_gigabytes, core_count, expected):
    sizes = ([size * GB for size in sizes] for sizes in (job_gigabytes, gpu_gigabytes))
    assert choose_jobs_per_gpu(*sizes, core_count) == expected


def test_launched_job_receives_the_resolved_per_gpu(small_set, monkeypatch, capsys):
    slot_counts = []

    def acquire_slot(slot_count, _):
        slot_counts.append(slot_count)
        return nullcontext(("cpu", 1))

    monkeypatch.setattr(launch, "visible_gpus", lambda: ["0"])
    monkeypatch.setattr(launch, "get_gpu_memory_sizes", lambda: [24 * GB])
    monkeypatch.setattr(launch, "cores", lambda: 9)
    monkeypatch.setattr(launch, "free_gpu", acquire_slot)
    assert train(small_set, "runs", "method=atlas", "per_gpu=auto")
    assert slot_counts == [3]
    assert "per_gpu=auto chose per_gpu=3" in "".join(capsys.readouterr())
