"""What the subcommands show: tables, and progress if a person is watching."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box, progress
from rich.console import Console
from rich.table import Table


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*(f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row))
    # A narrow terminal must wrap a line, and never cut a number short.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


@contextlib.contextmanager
def working(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields the function that advances it."""
    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


def restore_terminal() -> None:
    """Erase the bar and show the cursor. A signal handler may call this: it takes no lock."""
    with contextlib.suppress(OSError):  # the terminal has hung up
        if os.isatty(2):
            os.write(2, b"\r\x1b[2K\x1b[?25h")
