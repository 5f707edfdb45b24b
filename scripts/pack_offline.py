"""Pack the source, wheels and pretrained weights that an offline Linux x86-64 CUDA host needs.

Run it in a checkout after `make install`. Copy the output directory to the host, and start `run`
there: without arguments it runs `dentseg doctor` and the benchmark suite, and otherwise it passes
its arguments to Python, as in `run -m dentseg train data.root=DIR`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).resolve().parents[1]
SOURCE_PATHS = ("dentseg", "benchmarks", "tests", "train.py", "evaluate.py", "pyproject.toml")
TEST_REQUIREMENTS = ("pytest", "hypothesis")  # the suite runs the device tests
GLIBC_MINOR_VERSIONS = range(17, 36)  # up to Ubuntu 22.04
LAUNCHER = """\
#!/bin/sh
set -eu
root=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
if [ "$version" != @VERSION@ ]; then
    echo "The wheels are for Python @VERSION@, but $python is $version. Set PYTHON." >&2
    exit 1
fi
if [ ! -d "$root/site" ]; then
    rm -rf "$root/site.partial"
    "$python" -m pip install --quiet --no-index --no-deps --root-user-action ignore \\
        --target "$root/site.partial" "$root"/wheels/*.whl
    mv "$root/site.partial" "$root/site"
fi
export PYTHONPATH="$root/source:$root/site" HF_HUB_CACHE="$root/weights" HF_HUB_OFFLINE=1
if [ $# -eq 0 ]; then
    "$python" -m dentseg doctor
    set -- "$root/source/benchmarks/suite.py"
fi
exec "$python" "$@"
"""


def read_package_names(path: Path) -> set[str]:
    """Return the names in the output of `pip list` or `pip freeze`."""
    names = re.findall(r"^[\w.-]+", path.read_text("utf-8-sig"), re.MULTILINE)
    return set(map(canonicalize_name, names))


def resolve_missing_packages(requirements: list[str], host_packages: set[str]) -> dict[str, str]:
    """Return the installed version of each direct or indirect requirement that the host lacks.

    A package that the host has is assumed to have its own dependencies there.
    """
    versions = {}
    visited = set()
    pending = [(Requirement(text), "") for text in requirements]
    while pending:
        requirement, parent_extra = pending.pop()
        name = canonicalize_name(requirement.name)
        environment = {"extra": parent_extra, "sys_platform": "linux"}
        if name in host_packages or (
            requirement.marker and not requirement.marker.evaluate(environment)
        ):
            continue
        package = distribution(name)
        versions[name] = package.version
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                pending += [(Requirement(text), extra) for text in package.requires or ()]
    return dict(sorted(versions.items()))


def download_wheel(requirement: str, python_version: str, wheel_directory: Path) -> None:
    """Download the host's wheel, or build one from a pure Python source distribution."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in GLIBC_MINOR_VERSIONS]
    target = [f"--python-version={python_version}", "--platform=manylinux2014_x86_64", *platforms]
    download = [*pip, "download", "--no-deps", "--only-binary=:all:", *target]
    result = subprocess.run([*download, "-d", wheel_directory, requirement], capture_output=True)
    if result.returncode == 0:
        return
    existing_wheels = set(wheel_directory.iterdir())
    subprocess.run([*pip, "wheel", "--no-deps", "-w", wheel_directory, requirement], check=True)
    (wheel,) = set(wheel_directory.iterdir()) - existing_wheels
    if not wheel.name.endswith("-none-any.whl"):
        sys.exit(f"Error: {requirement} has no wheel for Python {python_version} on Linux x86-64.")


def write_source_and_launcher(output_directory: Path, python_version: str) -> None:
    source_directory = output_directory / "source"
    source_directory.mkdir(parents=True)
    ignored = shutil.ignore_patterns("__pycache__", "stored")
    for name in SOURCE_PATHS:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, source_directory / name, ignore=ignored)
        else:
            shutil.copy(CHECKOUT / name, source_directory)
    launcher = output_directory / "run"
    launcher.write_text(LAUNCHER.replace("@VERSION@", python_version))
    launcher.chmod(0o755)


def stage_weights(settings: list[str], weight_directory: Path) -> None:
    command = [sys.executable, "-m", "dentseg", "stage", *settings]
    environment = os.environ | {"HF_HUB_CACHE": str(weight_directory)}
    if subprocess.run(command, env=environment).returncode:
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new directory")
    parser.add_argument("settings", nargs="*", help="of the train command whose weights to pack")
    parser.add_argument(
        "--python-version",
        default=(CHECKOUT / ".python-version").read_text().strip(),
        help="the host's, such as 3.12",
    )
    parser.add_argument(
        "--host-packages", type=Path, help="the host's `pip freeze`; those packages are left out"
    )
    arguments = parser.parse_intermixed_args()
    output_directory = arguments.output.resolve()
    if output_directory.exists():
        sys.exit(f"Error: {output_directory} exists. Give a new directory.")
    host_packages = set()
    if arguments.host_packages:
        host_packages = read_package_names(arguments.host_packages)
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = [*project["dependencies"], *TEST_REQUIREMENTS]

    write_source_and_launcher(output_directory, arguments.python_version)
    stage_weights(arguments.settings, output_directory / "weights")
    wheel_directory = output_directory / "wheels"
    wheel_directory.mkdir()
    for name, version in resolve_missing_packages(requirements, host_packages).items():
        print(f"{name} {version}", flush=True)
        download_wheel(f"{name}=={version}", arguments.python_version, wheel_directory)
    print(f"Copy {output_directory} to the host, and start `sh {output_directory.name}/run` there.")


if __name__ == "__main__":
    main()
