"""Numbers that stand for missing values. Only the user can say which they are."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from rmtjax._core.arrays import Array
from rmtjax._core.blocks import blocks
from rmtjax._core.pieces import pieces
from rmtjax.io.prepare import dense
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import ReadOptions, Table, listed

# One cell of these is suspect: nines, and the ends of the integer types.
NINES = re.compile(r"(-9+|99+)(\.9+)?|-?(3276[78]|65535|214748364[78])")
# These are if they recur, or go with the nines.
COMPANIONS = re.compile(r"-?(9+[5-8]|7+|8+|66+|9)")
# Codes are APART times further from zero than the other values of their sign. A value that recurs
# is suspect whatever its digits if it is FAR times further than all others, or they are positive.
APART, FAR, RECURRING = 3, 20, 3
ALL_REAL, ABSENT = "none", "No cell holds the missing code"
MOST_TOGETHER, MOST_TRIED = 5, 8
DIGITS, COMMON = np.arange(-9, 10), 25
LONGEST_SCALE = 5  # of ratings beside which even a few nines are a code


def spellings(missing: Sequence[str]) -> list[str]:
    """The codes in the options, each of which may be a list. A lone `9,5` is left whole."""
    terms = (term for text in missing for term in re.split(r",\s|;|,(?!\d)|(?<!\d),", text))
    return [term.strip() for term in terms if term.strip()]


def mark_missing(table: Table, options: ReadOptions, words: Collection[str] = ()) -> Table:
    """With NaN for the named codes, of which the reader has already found the `words`."""
    absent = []
    for term in spellings(options.missing):
        whole = _is_code(table, term.replace(",", "."), options)
        codes = [term] if whole.any() else term.split(",")
        for code in codes:
            if (found := whole if len(codes) == 1 else _is_code(table, code, options)).any():
                table = replace(table, values=np.where(found, np.nan, dense(table, options)))
            elif code.lower() not in (*words, ALL_REAL):
                absent.append(code)
    return table.noting(f"{ABSENT} {listed(absent)}.") if absent else table


def ask_about_codes(table: Table, options: ReadOptions) -> None:
    if ALL_REAL in spellings(options.missing):
        return
    if suspects := [repr(code).removesuffix(".0") for code in likely_codes(table.values)]:
        one = len(suspects) == 1
        verb, like = ("stands", "a code") if one else ("stand", "codes")
        text = f"{listed(suspects)} {verb} apart from the other values, as {like} for missing would"
        raise Question(
            " ".join([*(note for note in table.notes if note.startswith(ABSENT)), f"{text}."]),
            Answer("it means missing" if one else "they mean missing", {"missing": suspects}),
            Answer(
                "it is a real value" if one else "they are real values", {"missing": [ALL_REAL]}
            ),
        )


def _is_code(table: Table, text: str, options: ReadOptions) -> np.ndarray:
    try:
        code = float(text)
    except ValueError:
        return np.zeros((), bool)
    values = dense(table, options)
    # A fraction or a fill value may have passed through float32, and been printed to six digits.
    exact = code.is_integer() and abs(code) < 2**32
    return values == code if exact else np.isclose(values, code, 1e-6, 0)


def likely_codes(values: Array) -> list[float]:
    """Either reading of these would change the answer, so neither is guessed."""
    if sparse.issparse(values) or values.dtype.kind not in "iuf":
        return []
    codes: list[float] = []
    while len(codes) < MOST_TRIED and (found := _outermost_codes(values, codes)):
        codes += found
    # The shortest digits that give the stored number: -99.9 as float32 is another.
    return sorted(float(str(values.dtype.type(code))) for code in codes)


def _parts(values: np.ndarray, known: list[float]) -> Iterator[np.ndarray]:
    """Blocks of rows without the `known` codes, so that a mapped file is never read whole."""
    mapped = isinstance(values, np.memmap)
    parts = (b for i in pieces(values.shape) for b in blocks(values[i], -2)) if mapped else [values]
    for part in parts:
        part = part.reshape(-1, part.shape[-1])
        yield np.where(np.isin(part, known), np.nan, part) if known else part


def _outermost_codes(values: np.ndarray, known: list[float]) -> list[float]:
    """A column's end is judged among the columns that share it, since others may reach further."""
    low, high = np.full((2, values.shape[-1]), np.nan)
    for part in _parts(values, known):
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))
    rated = np.isin(low, DIGITS) & np.isin(high, DIGITS)
    has_room = rated.any() and high[rated].max() - low[rated].min() > 2
    if has_room and (codes := _off_the_scale(values, rated, known)):
        return codes
    for sign, ends in (-1, -low), (1, high):
        shared = Counter(ends[np.isfinite(ends) & (ends > 0)].tolist())
        outermost = max(shared, default=0)
        large = (pair for pair in shared.most_common() if pair[0] >= 9)
        likely = [end for end, count in large if count > 1 or _is(NINES, sign * end)]
        for end in dict.fromkeys([outermost, *likely[:MOST_TRIED]] if shared else []):
            parts = (sign * part[:, ends == end].astype(float) for part in _parts(values, known))
            if codes := _codes_near(end, sign, parts, 1 if end == outermost else RECURRING):
                return codes
    return []


def _codes_near(end: float, sign: int, parts: Iterator[np.ndarray], fewest: int) -> list[float]:
    """The values near `end` if they look like codes. `parts` have been multiplied by `sign`."""
    limit = LONGEST_SCALE if sign * end == 9 else end / APART
    counts: Counter[float] = Counter()
    rest, lone_negative = -1.0, sign < 0
    for part in parts:
        near = part[part > limit]
        if len(set(near[:100].tolist())) > MOST_TOGETHER:
            return []
        counts.update(dict(zip(*np.unique(sign * near, return_counts=True), strict=True)))
        others = part[part <= limit]
        rest = max(rest, abs(others).max(initial=-1))
        varied = part.shape[1] > 1 and len(set(others[:100].tolist())) > 3
        lone_negative &= varied and len(counts) == 1 and bool((others < 0).all())
        if len(counts) > MOST_TOGETHER:
            return []
    nines = sum(count for code, count in counts.items() if _is(NINES, code))
    usual = all(_is(NINES, code) or _is(COMPANIONS, code) for code in counts)
    recurring = counts[sign * end] >= RECURRING and rest > 0
    suspect = (usual and nines >= fewest) or (
        recurring and (usual or lone_negative or end > FAR * rest)
    )
    return list(map(float, counts)) if suspect and rest >= 0 else []


def _is(pattern: re.Pattern[str], code: float) -> bool:
    return bool(pattern.fullmatch(f"{code:.0f}" if code % 1 == 0 else f"{code:.7g}"))


def _off_the_scale(values: np.ndarray, columns: np.ndarray, known: list[float]) -> list[float]:
    """Of ratings and genotypes: rarer digits beyond a gap, or a rarer -1 beside 0, 1 and 2."""
    counts = np.zeros(len(DIGITS), int)
    for part in _parts(values, known):
        digits = part[:, columns].astype(np.float32)
        digits = digits[~np.isnan(digits)]
        if (digits != np.rint(digits)).any():
            return []
        counts += np.bincount(digits.astype(np.int8) - DIGITS[0], minlength=len(DIGITS))
    if DIGITS[counts > 0].tolist() in ([-1, 0, 1, 2], [-1, 0, 2]):
        return [-1.0] * int(counts[DIGITS == -1].item() < counts.max() / 4)
    runs = np.cumsum(counts == 0)
    scale = (runs == runs[counts.argmax()]) & (counts > 0)
    if scale.sum() < 2 or 4 * counts[~scale].sum() > counts.sum():
        return []
    # Counts thin out and may skip a value, while a scale's last level is in common use.
    edge = np.where(DIGITS[scale][0] > DIGITS, counts[scale][0], counts[scale][-1])
    return DIGITS[~scale & (counts >= RECURRING) & (edge >= COMMON)].astype(float).tolist()
