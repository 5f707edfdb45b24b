"""A bundle's requirements.txt: the few packages that its kind of model needs to predict."""

import re
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Any

from dentseg.registry import Settings

ALWAYS = (
    "numpy",
    "pillow",
    "opencv-python-headless",
    "rich",
    "platformdirs",
    "pydicom",
    "python-gdcm",
)
CLASSICAL = ("pydantic", "scipy", "scikit-image", "scikit-learn")
BY_KIND = {
    "onnx-segmenter": ("onnxruntime",),
    "onnx-classifier": ("onnxruntime",),
    "onnx-numberer": ("onnxruntime", "scipy"),
    "features": (*CLASSICAL, "joblib", "skops", "xgboost", "xgboost-cpu", "nibabel", "tifffile"),
}
PYPROJECT = Path(__file__).parents[3] / "pyproject.toml"
HEADER = """\
# Use Python {python}.
# pip install --requirement requirements.txt
# pip install --no-deps /path/to/dentseg
# For NIfTI files add nibabel, and for planar TIFFs tifffile.
"""


def requirements(method: Settings) -> str:
    """Each with the versions that dentseg itself asks for."""
    needed = {*ALWAYS, *BY_KIND.get(method.get("kind", ""), CLASSICAL)}
    python_range, dependencies = _read_project_requirements()
    return HEADER.format(python=python_range) + "".join(
        f"{line}\n" for line in dependencies if re.split(r"[^\w-]", line)[0] in needed
    )


def _read_project_requirements() -> tuple[str, list[str]]:
    """Return dentseg's Python range and its dependencies.

    A checkout's pyproject.toml comes first: a checkout may have no installed metadata, or stale.
    """
    project: dict[str, Any] = {}
    if PYPROJECT.is_file():
        project = tomllib.loads(PYPROJECT.read_text("utf-8")).get("project", {})
    if project.get("name") == "dentseg":
        return project["requires-python"], project["dependencies"]
    return metadata.metadata("dentseg")["Requires-Python"], metadata.requires("dentseg") or []
