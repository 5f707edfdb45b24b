"""Import what a setting names: a user's method, task, layout or callback."""

import ast
import gc
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from dentseg.errors import UserError
from dentseg.files import digest


def import_object(path: str) -> Any:
    """`package.module.name`, from an installed package or else from the working directory."""
    try:
        # Only `python train.py` looks in a folder of the user's by itself; `dentseg` does not.
        if not find_spec(path.replace(":", ".").partition(".")[0]):
            sys.path += {str(Path.cwd())} - set(sys.path)
            importlib.invalidate_caches()
        with pause_garbage_collection():
            return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{path} cannot be imported: {error}. Install its package, or run dentseg in the "
            "folder that holds it."
        ) from error


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Searching for garbage otherwise takes 40% of PyTorch's and Lightning's import."""
    was_on = gc.isenabled()
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # Move new modules' objects to the oldest generation, which is rarely collected.
        if len(sys.modules) > module_count and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


@cache
def source_digest(kind: type, base: type) -> str | None:
    """Of the user's code behind a class that derives from `base`; None for one of dentseg's.

    That is the modules of the class and of its ancestors, and those that they import from their
    own package or folder. Comments and layout do not count.
    """
    names = {c.__module__ for c in kind.__mro__ if issubclass(c, base)}
    waiting, sources = [], {}
    for name in (name for name in names if name.partition(".")[0] != "dentseg"):
        with suppress(OSError, TypeError):  # a notebook's classes have no file
            waiting.append((name, Path(inspect.getfile(sys.modules[name]))))
    while waiting:
        name, file = waiting.pop()
        if name not in sources:
            with suppress(OSError, SyntaxError, ImportError):  # named when it is imported
                sources[name] = ast.unparse(tree := ast.parse(file.read_bytes()))
                waiting += _imported(name, file, tree)
    return digest(sources) if sources else None


def _imported(module: str, file: Path, tree: ast.Module) -> list[tuple[str, Path]]:
    """The modules of its own package or folder that a file imports anywhere, with their files."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    root, names = file.parents[len(package.split(".")) if package else 0], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    installed, own = root.name.endswith("-packages"), module.partition(".")[0]
    return [
        (name, path)
        for name in names
        if (top := name.partition(".")[0]) == own or not (installed or top == "dentseg")
        for ending in (".py", "/__init__.py")
        if (path := root / (name.replace(".", "/") + ending)).is_file()
    ]
