"""Paths, digests, and writes that a crash cannot leave half done."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dentseg.errors import UserError


def expand_home(path: str | os.PathLike[str]) -> Path:
    """With a leading ~ expanded, if it names a user."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UserError(f"A path is needed here, and not this {type(path).__name__}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib raises on “~data”)


def digest(content: object) -> str:
    """SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: Path) -> tuple[int, int, int]:
    """Changes with every write to the file, also one that restores its size and date."""
    state = path.stat()
    return state.st_ctime_ns, state.st_mtime_ns, state.st_size


@dataclass(frozen=True)
class FileVersion:
    """A file's digest, for keying what is then read from the file."""

    path: Path
    state: tuple[int, int, int] | None = None  # both are None if it cannot be read
    digest: str | None = None

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            return cls(path, file_state(path), file_digest(path))
        except OSError:
            return cls(path)

    @property
    def unchanged(self) -> bool:
        return self.path.exists() and file_state(self.path) == self.state

    def require_unchanged(self) -> None:
        """Call this after reading, and before anything is stored under the digest."""
        if not self.unchanged:
            raise UserError(f"{self.path} changed while it was read. Run the command again.")


def flush_to_disk(path: Path) -> None:
    """So that it outlasts a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        if durable:
            flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Makes the folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_json(path: Path, content: object, durable: bool = True) -> None:
    """Whole or not at all. NaN is refused, since it is not JSON."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    with replacing(path, durable) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    """In UTF-8, UTF-16 or UTF-32."""
    return json.loads(path.read_bytes())
