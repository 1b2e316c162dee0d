"""Results written for other programs."""

from typing import Any

import numpy as np
import orjson

# The encoder holds the interpreter's lock, so it gets this many numbers at a time.
NUMBERS_AT_ONCE = 2**15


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
