"""Write a fold's folder, so that only whole results look finished."""

import logging
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dentseg.data.formats.tables import write_table
from dentseg.errors import UserError
from dentseg.files import flush_to_disk, replacing, write_json
from dentseg.runs.migrations import FORMAT, read_versioned
from dentseg.terminal import log, say

CHECKPOINT, PROGRESS, HISTORY = "checkpoint.ckpt", "progress.json", "history.csv"
CUDA_GRAPH_MARKER = ".captured"  # training has replayed a CUDA graph, also before a restart
COMPILED = ".compiled"  # marks a training that has run compiled, also before a restart
PIECES = ("model", "masks", "cases.csv")  # what reports and predictions need of a finished fold
REDO = "Delete the fold's folder, and run the `train` command again."


@dataclass(frozen=True)
class FoldFolder:
    """`<runs>/<benchmark>/<model>/seed-S/fold-N`."""

    path: Path

    @classmethod
    def at(cls, benchmark: Path, model: str, seed: int, fold: int | str) -> "FoldFolder":
        return cls(benchmark / model / f"seed-{seed}" / f"fold-{fold}")

    @property
    def model_folder(self) -> Path:
        return self.path.parents[1]

    @property
    def model(self) -> str:
        return self.model_folder.name

    @property
    def title(self) -> str:
        return "/".join(self.path.parts[-3:])

    @property
    def finished(self) -> bool:
        return (self.path / "result.json").exists()

    @property
    def damage(self) -> str | None:
        """What a finished fold lacks, with the remedy."""
        try:
            result = read_versioned(self.path / "result.json")
        except UserError as error:
            return f"{error} {REDO}"
        # Format 1 did not count its files.
        least = {"model": 1, "cases.csv": int(result.get("fold") != "all")} | result.get(
            "files", {}
        )
        present = _count_files(self.path)
        missing = [piece for piece, count in least.items() if present[piece] < count]
        return (
            f"{self.path} lacks all or part of {' and '.join(missing)}. {REDO}" if missing else None
        )

    @property
    def error(self) -> str | None:
        """The first line of the last failure."""
        path = self.path / "error.txt"
        return path.read_text("utf-8").partition("\n")[0] if path.exists() else None

    @property
    def running(self) -> bool:
        if not (self.path / ".lock").exists():
            return False
        try:
            with FileLock(self.path / ".lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # somebody else's folder, or a read-only one
            return False

    def announce(self, config: str) -> None:
        """Make the fold known before it starts, so that a report can list it as missing."""
        if self.finished:
            self._remove_scaffolding()  # its job may have been killed just before this step
        elif not (self.path / "config.yaml").exists():
            self.write_config(config)

    def write_config(self, config: str) -> None:
        with replacing(self.path / "config.yaml") as scratch:
            scratch.write_text(config, encoding="utf-8")

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """The system frees this lock when its holder dies, so a killed job blocks nobody."""
        self.path.mkdir(parents=True, exist_ok=True)
        if self.running:
            say(f"Another process is working on {self.title}; waiting for it.")
        with FileLock(self.path / ".lock"):
            yield

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Clear what a broken attempt left, keep a log, and keep the error if there is one."""
        for leftover in [self.path / "error.txt", *self.path.rglob(".partial-*")]:
            leftover.unlink(missing_ok=True)
        handler = logging.FileHandler(self.path / "train.log", encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        try:
            yield
        except Exception as error:
            with suppress(OSError):  # the disk may be full
                text = f"{error or type(error).__name__}\n\n{traceback.format_exc()}"
                (self.path / "error.txt").write_text(text, encoding="utf-8")
            raise
        finally:
            log.removeHandler(handler)
            with suppress(OSError):
                handler.close()

    def finish(self, result: Mapping[str, Any], rows: Sequence[Mapping[str, object]]) -> None:
        write_result(
            self.path,
            {**result, "files": _count_files(self.path) | {"cases.csv": len(rows)}},
            rows,
        )
        self._remove_scaffolding()

    def _remove_scaffolding(self) -> None:
        for name in (CHECKPOINT, PROGRESS, COMPILED, CUDA_GRAPH_MARKER):
            (self.path / name).unlink(missing_ok=True)


def codes_in(model_folder: Path) -> set[str]:
    """The digests of the user's code with which the model's finished folds were trained."""
    codes = set()
    for path in model_folder.glob("seed-*/fold-*/result.json"):
        with suppress(UserError):
            codes.add(read_versioned(path).get("code"))
    return {code for code in codes if code}


def _count_files(fold: Path) -> dict[str, int]:
    """Of each piece; of cases.csv, its rows."""
    found = {piece: [fold / piece, *(fold / piece).rglob("*")] for piece in PIECES}
    counts = {piece: sum(path.is_file() for path in paths) for piece, paths in found.items()}
    if counts["cases.csv"]:
        counts["cases.csv"] = (fold / "cases.csv").read_bytes().count(b"\n") - 1
    return counts


def write_result(
    folder: Path, result: Mapping[str, Any], rows: Sequence[Mapping[str, object]]
) -> None:
    """result.json comes last, after all else is on the disk: it means “finished”."""
    if rows:
        stored = [{k: v for k, v in row.items() if not k.startswith("_")} for row in rows]
        write_table(folder / "cases.csv", stored)
    for path in folder.rglob("*"):
        if path.is_file() and path.name != ".lock":
            flush_to_disk(path)
    write_json(folder / "result.json", {"format": FORMAT, **result})
