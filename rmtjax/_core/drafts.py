"""Files that appear only once they are whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_drafts: set[Path] = set()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole, and leaves no trace otherwise."""
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed away
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    draft = target.with_name(f".rmtjax-{secrets.token_hex(8)}.part")
    _drafts.add(draft)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
        _drafts.remove(draft)


def remove_drafts() -> None:
    """For a process that is about to end without leaving its `replacing` blocks."""
    for draft in list(_drafts):
        with contextlib.suppress(OSError):
            draft.unlink()
