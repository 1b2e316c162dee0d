"""Results written for other programs."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

# The encoder holds the interpreter's lock, so it gets this many numbers at a time.
NUMBERS_AT_ONCE = 2**15

_drafts: set[Path] = set()


def to_json(value: Any) -> bytes:
    """Valid JSON: NaN and infinity are null, and complex arrays have `real` and `imag` parts."""
    return orjson.dumps(value, default=_array)


def _array(array: np.ndarray | np.generic) -> Any:
    if np.iscomplexobj(array):
        return {"real": array.real, "imag": array.imag}
    if array.ndim == 0:
        return array.item()
    if array.size <= NUMBERS_AT_ONCE:
        plain = np.ascontiguousarray(array)
        return orjson.Fragment(orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY))
    whole: np.ndarray = np.asarray(array)
    step = NUMBERS_AT_ONCE * len(whole) // whole.size
    if step:
        parts = [to_json(whole[i : i + step])[1:-1] for i in range(0, len(whole), step)]
    else:
        parts = [to_json(member) for member in whole]
    return orjson.Fragment(b"[%b]" % b",".join(parts))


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
