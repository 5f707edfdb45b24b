"""The one console. Markup is off, because case names and paths are the user's text."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

console = Console(markup=False, highlight=False, emoji=False)
log = logging.Logger("dentseg", logging.INFO)  # outside the tree that the host program configures
_speaker = ContextVar("speaker", default="")


def say(text: str) -> None:
    """To the terminal, and to the log of the fold that is running."""
    log.info(text)
    console.print(_speaker.get() + text, soft_wrap=True)


@contextmanager
def sharing_terminal(title: str) -> Iterator[None]:
    """For a job beside others: its lines carry its title, and it draws no bars."""
    token = _speaker.set(f"[{title}] ")
    try:
        yield
    finally:
        _speaker.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """For work whose lines would be noise among the caller's."""
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet


def draws_bars() -> bool:
    """Only on a terminal that this job has to itself."""
    return console.is_terminal and not _speaker.get()


def progress[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """The items, under a bar where one is drawn."""
    hidden = not draws_bars()
    yield from track(items, description, total, console=console, transient=True, disable=hidden)


def show_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """A table too wide for the terminal goes on below, with its first column repeated."""
    if not rows or console.quiet:
        return
    # A log file has no width to respect.
    out = console if console.is_terminal else Console(markup=False, emoji=False, width=250)
    first, *rest = widths = {k: 3 + max(len(k), *(len(str(r[k])) for r in rows)) for k in rows[0]}
    pieces = [[first]]
    for column in rest:
        used = sum(widths[title] for title in pieces[-1])
        if len(rest) > 2 and len(pieces[-1]) > 1 and used + widths[column] > out.width:
            pieces.append([first])
        pieces[-1].append(column)
    for columns in pieces:
        table = Table(
            *(Column(c, overflow="fold") for c in columns), box=box.SIMPLE_HEAD, pad_edge=False
        )
        for row in rows:
            table.add_row(*(str(row[column]) for column in columns))
        out.print(table)


def duration(seconds: float) -> str:
    """In the unit that reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
