"""`make install` selects the interpreter, and the files that name versions agree."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from helpers import REPOSITORY
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from dentseg.inference.export import requirements as bundle_requirements
from dentseg.methods.networks.gpus import WHEEL_VERSIONS

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
PYTHON_VERSION = (REPOSITORY / ".python-version").read_text().strip()
CONSTRAINTS = dict(
    line.split("==") for line in (REPOSITORY / "constraints.txt").read_text().splitlines()[1:]
)
# A stub of a supported interpreter. It passes every probe, and its `-m venv` copies the stub.
PYTHON_STUB = """#!/bin/sh
case "$*" in
  *realpath*) echo "$0" ;;
  "-m venv --clear .venv") rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python
    printf '#!/bin/sh\\necho installed >> pip.log' > .venv/bin/pip; chmod +x .venv/bin/pip ;;
esac
"""
FAILING_STUB = "#!/bin/sh\nexit 127\n"


def write_executable(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    Path(path).chmod(0o755)


@pytest.fixture
def run_make(tmp_path):
    """Run `make install` in a copy of the build files, with a failing pyenv shim first on PATH."""
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY / name, tmp_path)
    shutil.copytree(REPOSITORY / "scripts", "scripts")
    write_executable(f"shims/python{PYTHON_VERSION}", FAILING_STUB)
    Path("bin").mkdir()
    for tool in ("make", "cat", "tr", "sed", "touch", "rm", "mkdir", "cp", "chmod"):
        Path("bin", tool).symlink_to(shutil.which(tool))
    environment = {"PATH": f"{tmp_path}/shims{os.pathsep}{tmp_path}/bin"}
    return lambda *arguments: subprocess.run(
        ["make", "install", *arguments], env=environment, capture_output=True, text=True
    )


def test_make_skips_a_failing_shim_and_installs_once(run_make):
    write_executable(f"bin/python{PYTHON_VERSION}", PYTHON_STUB)
    assert [run_make().returncode for _ in range(2)] == [0, 0]
    assert Path("pip.log").read_text() == "installed\n"


def test_make_replaces_a_venv_from_another_python(run_make):
    write_executable("bin/python3", PYTHON_STUB)
    write_executable(".venv/bin/python", FAILING_STUB)
    Path(".venv/installed").touch()
    assert "Replacing .venv" in run_make().stdout
    assert Path("pip.log").read_text() == "installed\n"


@pytest.mark.parametrize("arguments", [[], ["PYTHON=missing"]])
def test_make_explains_how_to_get_python_and_keeps_the_venv(run_make, arguments):
    write_executable(".venv/bin/python", FAILING_STUB)
    process = run_make(*arguments)
    assert process.returncode != 0
    assert f"uv python install {PYTHON_VERSION}" in process.stderr.splitlines()[0]
    assert Path(".venv/bin/python").exists()


def test_declared_versions_agree():
    assert PYTHON_VERSION in SpecifierSet(PROJECT["requires-python"])
    assert f"python:{PYTHON_VERSION}-slim" in (REPOSITORY / "Dockerfile").read_text()
    assert WHEEL_VERSIONS["cu132"] == (CONSTRAINTS["torch"], CONSTRAINTS["torchvision"])
    for requirement in map(Requirement, PROJECT["dependencies"]):
        if not requirement.marker or requirement.marker.evaluate({"sys_platform": "linux"}):
            assert CONSTRAINTS[requirement.name] in requirement.specifier


def test_bundle_requirements_need_no_installed_metadata(monkeypatch):
    monkeypatch.delattr(bundle_requirements, "metadata")
    lines = bundle_requirements.requirements({"kind": "onnx-segmenter"}).splitlines()
    assert PROJECT["requires-python"] in lines[0]
    assert {line for line in lines if not line.startswith("#")} < set(PROJECT["dependencies"])
    assert any(line.startswith("onnxruntime") for line in lines)
