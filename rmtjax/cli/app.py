"""The subcommands, and the one line that each failure becomes."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

import typer

from rmtjax._core.drafts import remove_drafts
from rmtjax._core.routing import start_only_what_is_used
from rmtjax.cli.check import check
from rmtjax.cli.demo import demo
from rmtjax.cli.fit import fit
from rmtjax.cli.layers import layers
from rmtjax.cli.serve import serve
from rmtjax.cli.simulate import simulate
from rmtjax.cli.terminal import restore_terminal

app = typer.Typer(add_completion=False, rich_markup_mode="markdown")
for subcommand in (demo, fit, layers, simulate, serve, check):
    app.command()(subcommand)


@app.callback(invoke_without_command=True)
def rmtjax(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Which principal components of your data are real, and how strong."""
    if version:
        print("rmtjax", metadata.version("rmtjax"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), end="")


def _leave_at_once(*_: object) -> None:
    """An exception would not do: one raised inside a compiler or a garbage collection is lost."""
    remove_drafts()
    restore_terminal()
    os._exit(130)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The result is 1 for bad input, 2 for bad usage and 130 if interrupted."""
    if arguments is None and threading.current_thread() is threading.main_thread():
        for number in (n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")):
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, _leave_at_once)
        if sys.argv[1:2] != ["check"]:  # which lists every device
            start_only_what_is_used()
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return typer.main.get_command(app).main(arguments, "rmtjax", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except OSError as error:
        return _fail(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))
    except MemoryError:
        return _fail("The memory ran out. A large table takes less of it as .npy.")
    except ValueError as error:
        return _fail(str(error))


def _fail(cause: str, status: int = 1) -> int:
    printable = "".join(letter if letter.isprintable() else " " for letter in cause)
    print("rmtjax:", *printable.split(), file=sys.stderr)
    return status
