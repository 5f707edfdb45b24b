"""Make the interpreter exit quickly after a command."""

import gc
import os
import sys
from contextlib import suppress

STDERR_DESCRIPTOR = 2


def skip_final_garbage_collection() -> None:
    """Freeze all objects, since collecting PyTorch's takes seconds. Call this only at exit."""
    gc.freeze()
    if "triton._C.libtriton" in sys.modules:
        # Triton's nanobind reports frozen objects as leaks, and exports no switch for that.
        with suppress(OSError, ValueError, AttributeError):  # stderr is closed or is not a file
            _discard_native_stderr()


def _discard_native_stderr() -> None:
    """Point the stderr descriptor at the null device. `sys.stderr` keeps its destination."""
    if sys.stderr.fileno() == STDERR_DESCRIPTOR:
        sys.stderr.flush()
        sys.stderr = os.fdopen(
            os.dup(STDERR_DESCRIPTOR),
            "w",
            1,
            sys.stderr.encoding,
            "backslashreplace",
            closefd=False,
        )
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR_DESCRIPTOR)
