"""What dentseg changes in its process: the environment, and the interpreter's exit."""

import os
import subprocess
import sys

import pytest


def run_script(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


def test_onnx_runtime_telemetry_is_disabled_before_its_import():
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    script = (
        "import os, sys, dentseg; "
        "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    assert run_script(script, env=environment).stdout.split() == ["1", "False"]


def test_exit_skips_garbage_collection_without_leak_reports():
    pytest.importorskip("triton")
    script = """
import atexit, gc, sys
atexit.register(lambda: print("frozen:", gc.get_freeze_count() > 10_000, file=sys.stderr))
from dentseg.cli.main import main
main(["train", "--help"])
import triton
sys.exit(3)
"""
    process = run_script(script)
    assert (process.returncode, process.stderr) == (3, "frozen: True\n")
