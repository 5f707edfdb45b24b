import gc
import io
import os
import pickle
from functools import cache

# Before NumPy and PyTorch load: the test workers share the cores, and runs must repeat exactly.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("DENTSEG_DATA", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each subprocess compiles dentseg again

import pytest
from helpers import SHARED, SMALL_NETWORK, train, write_set
from hypothesis import settings
from matplotlib.figure import Figure
from omegaconf import OmegaConf

from dentseg.cli.config import compose
from dentseg.cli.main import main

# Hydra, tracing and the ONNX exporter allocate millions of objects, few of them garbage.
gc.set_threshold(200_000)

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["DENTSEG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def freeze_surviving_objects():
    """Exempt imported libraries from the `gc.collect()` that follows each training job."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its frozen objects as leaked at exit


@pytest.fixture(scope="session", autouse=True)
def quick_figures():
    """Figures are drawn small, and as PNG only. A report made in a subprocess has the real ones."""
    savefig = Figure.savefig

    def quick(figure, path, **options):
        return path.touch() if path.suffix == ".pdf" else savefig(figure, path, dpi=50)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", quick)
        yield


@pytest.fixture(scope="session", autouse=True)
def memoize_composition():
    """Parse each YAML text once, and compose each command's defaults once. Callers get copies."""
    load_yaml, compose_config = OmegaConf.load, compose.compose

    @cache
    def parse_text(text):
        return pickle.dumps(load_yaml(io.StringIO(text)))

    @cache
    def compose_defaults(name):
        return pickle.dumps(compose_config(name, [], return_hydra_config=True))

    def load_memoized(file):
        if isinstance(file, io.TextIOBase):
            return pickle.loads(parse_text(file.read()))
        return load_yaml(file)

    def compose_memoized(name, overrides=(), return_hydra_config=False):
        if overrides or not return_hydra_config:
            return compose_config(name, list(overrides), return_hydra_config)
        return pickle.loads(compose_defaults(name))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmegaConf, "load", staticmethod(load_memoized))
        patch.setattr(compose, "compose", compose_memoized)
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_set(tmp_path_factory, own_cache):
    return write_set(tmp_path_factory.mktemp("data") / "clinic")


@pytest.fixture(scope="session")
def unet(small_set, tmp_path_factory):
    """A model's folder with two folds that have learnt enough to find teeth."""
    runs = tmp_path_factory.mktemp("unet")
    return train(small_set, runs, "-m", *SMALL_NETWORK, "epochs=5", "fold=0,1")[0].parents[1]


@pytest.fixture
def real_data():
    if not SHARED.is_dir():
        pytest.skip(f"the real radiographs are not in {SHARED}")
    return SHARED


@pytest.fixture
def refused(capsys):
    """Run a command that must fail plainly, and return its message."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        message = capsys.readouterr().err
        assert message.startswith("Error: ")
        assert "Traceback" not in message
        return message

    return run
