"""predictions.csv."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dentseg.data.discovery.layouts import TABLE_FILE
from dentseg.data.formats.tables import read_table, write_table
from dentseg.writers.base import PredictedCase, Writer
from dentseg.writers.folder import OutputFolder


@dataclass
class TableWriter(Writer):
    """Adds the cells that `columns` makes of a prediction to its row of predictions.csv."""

    columns: Callable[[Any], Mapping[str, object]]

    def write(self, predicted: PredictedCase, output: OutputFolder) -> Mapping[str, object]:
        return self.columns(predicted.prediction)


@dataclass(frozen=True)
class PredictionsTable:
    """A row for each case, with its verdict."""

    output: OutputFolder
    source: Path | None  # the input, if the table is the only result and so must not be replaced

    def require_free(self) -> None:
        self.output.require_free(TABLE_FILE, self.source)

    def write(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Beside masks, it keeps the rows of other inputs that went into the same folder."""
        path, earlier = self.output.folder / TABLE_FILE, []
        if not self.source and path.exists():
            table = read_table(path, lambda *_: True, "a column “case”")
            earlier = [dict(zip(table.header, cells, strict=True)) for _, cells in table.rows]
        by_case = {row["case"]: row for row in [*earlier, *rows]}
        with self.output.writing(TABLE_FILE, self.source) as scratch:
            write_table(scratch, list(by_case.values()))
