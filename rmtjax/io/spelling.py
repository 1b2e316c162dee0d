"""Numbers as people and spreadsheets write them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rmtjax.io.question import Answer, Question

MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None", ".", "?")

# Pairs of a pattern and what replaces it, in order.
REWRITES = (
    (r"^([-+(]?) ?\p{Sc} ?| ?\p{Sc}(\)?)$", r"\1\2"),  # a currency sign
    (r"^\((.*)\)$|^(.*\d)-$|^[\x{2212}\x{2013}](.*)$", r"-\1\2\3"),  # other ways to write minus
    (r"(\d) ?\*{1,3}$", r"\1"),  # stars of significance
    (r"(\d) ?%$", r"\1e-2"),
    (r"(\d)[dD]([-+]\d)", r"\1e\2"),  # Fortran's exponent
)


def _pattern(decimal: str | None) -> str:
    """Thousands separators count only once the decimal mark is known."""
    mark = f"[{decimal or '.'}]"
    group = f"[{'.' if decimal == ',' else ','} '\\x{{2019}}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)" if decimal else r"\d+"
    return rf"(?i)^[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"


def tidy(texts: pa.Array) -> pa.Array:
    """Without padding, and with full-width digits and no-break spaces made plain."""
    texts = texts.fill_null("")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    return pc.utf8_trim_whitespace(texts)


def at(texts: pa.Array, places: np.ndarray) -> pa.Array:
    """The texts at these places, and null for -1."""
    return texts.take(pa.array(places, mask=places < 0))


def parse_rows(
    texts: pa.Array, places: np.ndarray, decimal: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """`parse` for the texts at a table of places, with one cast for its columns of plain numbers.

    A row in the middle shows which columns those are. If it misleads, the cast fails.
    """
    mark = decimal or "."
    columns = _are_plain(at(texts, places[len(places) // 2]), mark).fill_null(False)
    likely = np.asarray(columns) & _end_in_digits(texts, places)
    try:
        values = _cast(at(texts, np.where(likely, places, -1).ravel()), mark).reshape(places.shape)
    except pa.ArrowInvalid:
        values, likely = np.full(places.shape, np.nan), np.zeros_like(likely)
    words = np.zeros_like(likely)
    if (others := ~likely & (places >= 0)).any():
        values[others], words[others] = parse(texts.take(places[others]), decimal)
    return values, words


def _end_in_digits(texts: pa.Array, places: np.ndarray) -> np.ndarray:
    """Blanks and `NA` do not, and are common among numbers."""
    _, offsets, content = texts.buffers()
    if not content:
        return np.zeros(places.shape, bool)
    bounds = np.frombuffer(offsets, np.int64)[texts.offset :]
    ends = bounds[places + 1]
    last = np.frombuffer(content, np.uint8)[ends - 1]
    return (places >= 0) & (ends > bounds[places]) & (last >= ord("0")) & (last <= ord("9"))


def _are_plain(texts: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(texts, rf"^-?\d+([{mark}]\d+)?([eE][-+]?\d+)?$")


def parse(texts: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in cells, NaN elsewhere, and which cells hold words."""
    mark = decimal or "."
    values = _cast(pc.if_else(_are_plain(texts, mark), texts, None), mark)
    words = np.isnan(values)
    others = texts.filter(words).dictionary_encode(null_encoding="encode")
    numbers, blank = _parse_unusual(tidy(others.dictionary), decimal)
    places = others.indices.to_numpy()
    values[words] = numbers[places]
    words[words.copy()] = (np.isnan(numbers) & ~blank)[places]
    return values, words


def is_among(texts: pa.Array, spellings: Sequence[str]) -> np.ndarray:
    lower = pa.array([spelling.lower() for spelling in spellings], texts.type)
    return pc.is_in(pc.utf8_lower(texts), lower).to_numpy(zero_copy_only=False)


def _parse_unusual(texts: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    blank = is_among(texts, MISSING)
    for pattern, replacement in REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    texts = pc.if_else(pc.match_substring_regex(texts, _pattern(decimal)), texts, None)
    for separator in ("." if decimal == "," else ",", " ", "'", "\N{RIGHT SINGLE QUOTATION MARK}"):
        texts = pc.replace_substring(texts, separator, "")
    return _cast(texts, decimal or "."), blank


def _cast(texts: pa.Array, mark: str) -> np.ndarray:
    if mark == ",":  # much quicker on the bytes than cell by cell
        *layout, content = texts.buffers()
        swapped = pa.py_buffer(bytes(content or b"").translate(bytes.maketrans(b",.", b".,")))
        texts = pa.Array.from_buffers(texts.type, len(texts), [*layout, swapped], -1, texts.offset)
    return texts.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def decimal_mark(texts: pa.Array, rows: np.ndarray, delimiter: str | None) -> str | None:
    """The mark under which more of these cells are numbers; None if they do not tell."""
    point, comma = parse(texts, ".")[0], parse(texts, ",")[0]
    lead = int(np.isnan(comma).sum() - np.isnan(point).sum())
    if lead:
        return "." if lead > 0 else ","
    # 1,234 is always in doubt. 1.234 is too among semicolons, which go with decimal commas.
    doubtful = (abs(point) > abs(comma)) | ((abs(point) < abs(comma)) & (delimiter == ";"))
    if doubtful.any():
        cell = int(doubtful.argmax())
        raise Question(
            f"Row {rows[cell]}: {texts[cell].as_py()!r} may mean {point[cell]:g} or "
            f"{comma[cell]:g}.",
            Answer(f"it means {point[cell]:g}", {"decimal": "."}),
            Answer(f"it means {comma[cell]:g}", {"decimal": ","}),
        )
    return None
