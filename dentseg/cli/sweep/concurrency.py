"""Choose how many jobs share a GPU under `per_gpu=auto`."""

from collections.abc import Sequence

from dentseg.benchmark.fold import Job
from dentseg.methods.networks.settings import enables_cuda_graphs
from dentseg.methods.storage import build_method

CORES_PER_JOB = 3  # one launches kernels, and two prepare batches
MAX_JOBS_PER_GPU = 8
USABLE_MEMORY_FRACTION = 0.9


def estimate_job_memory(job: Job) -> int:
    """Return the bytes of GPU memory to reserve for `job`."""
    method = build_method(job.settings, job.data.label_set, list(job.data.split))
    # A CUDA graph keeps its activations while a batch of another shape runs eagerly.
    return method.training_bytes() * (2 if enables_cuda_graphs(job.run.cuda_graphs) else 1)


def choose_jobs_per_gpu(job_bytes: Sequence[int], gpu_bytes: Sequence[int], core_count: int) -> int:
    """Return the number of slots on each GPU, given each job's estimate and each GPU's memory.

    The smallest network sets the size of a slot, since a larger one takes several slots.
    """
    limits = [MAX_JOBS_PER_GPU, core_count // (CORES_PER_JOB * len(gpu_bytes))]
    if any(job_bytes):
        smallest_job = min(size for size in job_bytes if size)
        limits.append(int(USABLE_MEMORY_FRACTION * min(gpu_bytes) / smallest_job))
    return max(1, min(limits))
