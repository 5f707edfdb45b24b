"""Everything that makes training on a CPU faster without changing its mathematics."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytorch_lightning as pl

from dentseg.methods.networks.models.cpu_kernels import use_fast_kernels, use_standard_kernels

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


class FastCpu(pl.Callback):
    """While fitting, reuses freed memory and gives slow layers faster kernels."""

    def __init__(self, kernels: bool = True) -> None:
        """A compiled network brings its own `kernels`."""
        self.kernels, self.undo = kernels, ExitStack()

    def on_fit_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.undo.enter_context(reusing_memory())
        if self.kernels:
            use_fast_kernels(module)
            self.undo.callback(use_standard_kernels, module)

    def on_fit_end(self, *_: Any) -> None:
        self.undo.close()

    def on_exception(self, *_: Any) -> None:
        self.undo.close()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed activations in the heap.

    glibc hands large blocks back to the kernel at once, and faulting them in again takes a third
    of a CPU training step.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        libc.mallopt(M_MMAP_MAX, 65536)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
