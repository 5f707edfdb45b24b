"""An output folder in which nothing is lost: no input, no true mask, no corrected prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dentseg.data.discovery.ledger import Ledger
from dentseg.errors import UserError
from dentseg.files import replacing


class OutputFolder:
    """A ledger says what each file was made from. Only the same source may replace it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, Ledger(folder)

    def wrote(self, path: Path) -> bool:
        path, folder = path.resolve(), self.folder.resolve()
        return (
            path.is_relative_to(folder)
            and path.relative_to(folder).as_posix() in self.ledger.stamps
        )

    def require_free(self, name: str, source: Path | None) -> None:
        """No `source` is for a list of all inputs so far."""
        if (path := self.folder / name).exists() and not self.ledger.made_from(name, source):
            raise UserError(
                f"{path} would be overwritten, and it is not an untouched prediction"
                f"{f' for {source}' * bool(source)}. Move it, or choose another output."
            )

    def withdraw(self, case: str, source: Path) -> None:
        """Delete the untouched files of an earlier prediction for a case that now has none."""
        for folder in ("masks", "numbers"):  # or its row would stand beside a namesake's result
            self.require_free(f"{folder}/{case}.png", source)
        for name in [name for name in self.ledger.stamps if f"/{case}." in name]:
            self.remove(name, source)

    def remove(self, name: str, source: Path) -> None:
        """Only if it is an untouched prediction for that input."""
        if (self.folder / name).exists() and self.ledger.made_from(name, source):
            (self.folder / name).unlink()

    @contextmanager
    def writing(self, name: str, source: Path | None) -> Iterator[Path]:
        """Yield a scratch path, which becomes the file `name` if the block ends well."""
        self.require_free(name, source)
        with replacing(self.folder / name, durable=False) as scratch:
            yield scratch
            self.ledger.add(name, source or self.folder, scratch)
