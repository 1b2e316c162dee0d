"""Numbers that stand for missing values. Only the user can say which they are."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import blocks
from rmtjax._core.pieces import pieces

USUAL_CODES = (
    *(-9, -99, -999, -9999, -99999, -999999, -99.9, -99.99, -999.9, -999.99, -9999.9),
    *(99, 999, 9999, 99999, 999999),
)
# A code is this many times further from zero than any other value of its sign.
APART = 3


def named_codes(missing: Sequence[str], dtype: np.dtype) -> list[float]:
    """The numbers among the `--missing` options. The reader has dealt with the words."""
    codes = []
    for text in missing:
        with contextlib.suppress(ValueError):
            codes.append(float(text.replace(",", ".")))
    return _as_stored(codes, dtype)


def refuse_unnamed_code(values: Array) -> None:
    """Either reading of a likely code changes the answer, so neither is guessed."""
    if sparse.issparse(values) or values.dtype.kind not in "iuf":
        return
    ends = [(np.fmin.reduce(block, None), np.fmax.reduce(block, None)) for block in _parts(values)]
    low, high = float(np.fmin.reduce(ends, None)), float(np.fmax.reduce(ends, None))
    usual = _as_stored(USUAL_CODES, values.dtype)
    suspects = [end for end in (low, high) if end in usual and _stands_apart(end, values)]
    if (low, high) == (-1, 2) and _are_genotypes(values):
        suspects.append(low)
    for code in suspects:
        raise ValueError(
            f"{code:g} stands apart from the other values, as a code for missing would. If it is "
            f"one, pass --missing {code:g}; if it is a real value, --missing none."
        )


def _as_stored(codes: Sequence[float], dtype: np.dtype) -> list[float]:
    """-99.9 as float32 is another number."""
    with np.errstate(over="ignore"):
        return np.array(codes, dtype if dtype.kind == "f" else float).tolist()


def _parts(values: np.ndarray) -> Iterator[np.ndarray]:
    """A mapped file is read a block at a time."""
    if not isinstance(values, np.memmap):
        return iter([values])
    return (block for index in pieces(values.shape) for block in blocks(values[index], -2))


def _stands_apart(code: float, values: np.ndarray) -> bool:
    low, high = sorted([code, code / APART])
    return not any(((low < block) & (block < high)).any() for block in _parts(values))


def _are_genotypes(values: np.ndarray) -> bool:
    """Only 0, 1 and 2, beside a rarer -1."""
    levels = -1, 0, 1, 2
    counts = np.sum([[np.sum(block == level) for level in levels] for block in _parts(values)], 0)
    blanks = sum(np.isnan(block).sum() for block in _parts(values))
    return counts.sum() + blanks == values.size and counts[0] < counts[1:].max() / 4
