"""Arrays computed once, and kept outside the data folder.

An entry is named by its content and settings and appears by an atomic rename, so jobs that start
together need no lock: at worst both compute the same bytes. It is a zip file, whose checksums show
any damage; a damaged entry counts as missing.
"""

import io
import os
import struct
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from platformdirs import user_cache_path

from dentseg.files import digest, expand_home, replacing

# Raise this when a reader, a resize or a feature changes what it computes.
VERSION = 3
# A zip member's local header: compression method, stored size, name length, extra field length.
ZIP_MEMBER_HEADER = struct.Struct("<8xH8xI4xHH")


def cache_root() -> Path:
    """$DENTSEG_CACHE, or else the user's cache folder."""
    chosen = os.environ.get("DENTSEG_CACHE")
    return (expand_home(chosen) if chosen else user_cache_path("dentseg")) / f"v{VERSION}"


def cache_entry(kind: str, key: object) -> Path:
    """Where the entry for this key lies, whether or not it exists."""
    return cache_root() / kind / f"{digest(key)[:32]}.zip"


def store_entry(path: Path, parts: Mapping[str, bytes]) -> None:
    """Whole or not at all."""
    with replacing(path, durable=False) as scratch, zipfile.ZipFile(scratch, "w") as entry:
        for name, content in parts.items():
            entry.writestr(name, content)


def load_entry(path: Path) -> dict[str, bytes]:
    """Its parts by name; none if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as entry:
            return {name: entry.read(name) for name in entry.namelist()}
    except Exception:  # zipfile has many, for as many kinds of damage
        return {}


def cached_array(kind: str, key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array for this key, computed if the cache has no sound copy."""
    path = cache_entry(kind, key)
    if stored := load_entry(path).get("array"):
        return unpacked(stored)
    store_entry(path, {"array": packed(array := compute())})
    return array


class ArrayLocation(NamedTuple):
    """The byte range of a verified array in its entry, for reads without parsing or a checksum.

    It holds no pixels and no file descriptor. Repeated reads are served by the operating system's
    page cache, which all processes share and the kernel reclaims under memory pressure.
    """

    path: str
    file_version: tuple[int, int, int]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def find(cls, path: Path, array: np.ndarray) -> Self | None:
        """Locate `array`, which `cached_array` has just returned for the entry at `path`.

        Return None if the entry is gone or does not hold the array as raw bytes in C order.
        """
        try:
            with io.FileIO(path) as file:
                header = ZIP_MEMBER_HEADER.unpack(file.read(ZIP_MEMBER_HEADER.size))
                file_version = _get_file_version(file)
        except (OSError, struct.error):
            return None
        compression, *lengths = header
        if compression != zipfile.ZIP_STORED or not array.flags.c_contiguous:
            return None
        offset = ZIP_MEMBER_HEADER.size + sum(lengths) - array.nbytes
        return cls(str(path), file_version, offset, array.shape, array.dtype)

    def read_array(self) -> np.ndarray | None:
        """Return a new array, or None if the entry was modified or removed since `find`."""
        array = np.empty(self.shape, self.dtype)
        try:
            with io.FileIO(self.path) as file:
                if _get_file_version(file) != self.file_version:
                    return None
                file.seek(self.offset)
                return array if file.readinto(array.data) == array.nbytes else None
        except OSError:
            return None


def _get_file_version(file: io.FileIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def packed(array: np.ndarray) -> bytes:
    """As a .npy file."""
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def unpacked(content: bytes) -> Any:
    """The reverse of `packed`."""
    return np.load(io.BytesIO(content))
