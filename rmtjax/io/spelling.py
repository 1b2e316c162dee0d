"""Numbers as people and spreadsheets write them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None", ".", "?")

# Pairs of a pattern and what replaces it, in order.
REWRITES = (
    (r"^([-+(]?) ?\p{Sc} ?| ?\p{Sc}(\)?)$", r"\1\2"),  # a currency sign
    (r"^\((.*)\)$|^(.*\d)-$|^[\x{2212}\x{2013}](.*)$", r"-\1\2\3"),  # other ways to write minus
    (r"(\d) ?%$", r"\1e-2"),
    (r"(\d)[dD]([-+]\d)", r"\1e\2"),  # Fortran's exponent
)


def _pattern(decimal: str | None) -> str:
    """Thousands separators count only once the decimal mark is known."""
    mark = f"[{decimal or '.'}]"
    group = f"[{'.' if decimal == ',' else ','} '\\x{{2019}}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)" if decimal else r"\d+"
    return rf"(?i)^[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"


def tidy(cells: Sequence[str] | pa.Array) -> pa.Array:
    """Without padding, and with full-width digits and no-break spaces made plain."""
    texts = pa.array(cells, pa.large_string()).fill_null("")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    return pc.utf8_trim_whitespace(texts)


def parse(
    texts: pa.Array, decimal: str | None, missing: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in tidy cells, NaN elsewhere, and which cells hold words."""
    codes = pa.array([code.lower() for code in (*MISSING, *missing)], texts.type)
    blank = pc.is_in(pc.utf8_lower(texts), codes).to_numpy(zero_copy_only=False)
    values = _numbers(texts, decimal)
    unusual = np.isnan(values) & ~blank
    respelled = texts.filter(unusual)
    for pattern, replacement in REWRITES:
        respelled = pc.replace_substring_regex(respelled, pattern, replacement)
    values[unusual] = _numbers(respelled, decimal)
    return values, np.isnan(values) & ~blank


def _numbers(texts: pa.Array, decimal: str | None) -> np.ndarray:
    texts = pc.if_else(pc.match_substring_regex(texts, _pattern(decimal)), texts, None)
    for separator in ("." if decimal == "," else ",", " ", "'", "\N{RIGHT SINGLE QUOTATION MARK}"):
        texts = pc.replace_substring(texts, separator, "")
    plain = pc.replace_substring(texts, ",", ".")
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def decimal_mark(texts: pa.Array, rows: np.ndarray, delimiter: str) -> str | None:
    """The mark under which more of these cells are numbers; None if they do not tell."""
    point, comma = parse(texts, ".")[0], parse(texts, ",")[0]
    lead = int(np.isnan(comma).sum() - np.isnan(point).sum())
    if lead:
        return "." if lead > 0 else ","
    # 1,234 is always in doubt. 1.234 is too among semicolons, which go with decimal commas.
    doubtful = (abs(point) > abs(comma)) | ((abs(point) < abs(comma)) & (delimiter == ";"))
    if doubtful.any():
        cell = int(doubtful.argmax())
        raise ValueError(
            f"Row {rows[cell]}: {texts[cell].as_py()!r} may mean {point[cell]:g} or "
            f"{comma[cell]:g}. Name the decimal mark: --decimal . or --decimal ,"
        )
    return None
