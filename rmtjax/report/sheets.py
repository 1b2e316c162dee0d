"""The numbers of a report as CSV files."""

import codecs
import io
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from rmtjax.inference.summary import MOST_INTERVALS
from rmtjax.io.header import distinct
from rmtjax.report.analysis import Analysis

FORMULA = r"^(\s*[=+@]|[\t\r]|\s*-.*[^\d.eE+-])"  # a negative number is none


def as_text(names: Iterable[object]) -> pa.Array:
    """With an apostrophe before each name that a spreadsheet would run as a formula."""
    texts = pa.array(map(str, names), pa.string())
    return pc.replace_substring_regex(texts, f"(?s){FORMULA}", r"'\1", max_replacements=1)


def to_csv(columns: Iterable[tuple[str, Sequence[object] | np.ndarray]]) -> bytes:
    """Arrays are numbers, and anything else is text. Excel needs the mark to read UTF-8."""
    named: list[tuple[str, pa.Array]] = []
    for name, values in columns:
        if not isinstance(values, np.ndarray):
            named.append((name, as_text(values)))
        elif np.iscomplexobj(values):
            named += [
                (f"{name} {part}", pa.array(getattr(values, part))) for part in ("real", "imag")
            ]
        else:
            named.append((name, pa.array(values, from_pandas=True)))
    names, arrays = zip(*named, strict=True)
    file = io.BytesIO()
    file.write(codecs.BOM_UTF8)
    csv.write_csv(pa.table(list(arrays), as_text(distinct(names)).to_pylist()), file)
    return file.getvalue()


def sheets(analysis: Analysis) -> dict[str, bytes]:
    fit, table, rank = analysis.fit, analysis.table, int(analysis.fit.rank)
    low, high = analysis.intervals if 0 < rank <= MOST_INTERVALS else (None, None)
    numbers = {
        "component": np.arange(rank) + 1,
        "sample_eigenvalue": fit.spectrum.eigenvalues,
        "spike": fit.spikes,
        "low_95": low,
        "high_95": high,
        "variance_share": fit.variance_share,
        "standardized_variance_share": fit.standardized_variance_share,
        "overlap": fit.overlaps,
        "pvalue": fit.pvalues,
        "agreement_of_halves": analysis.stability and analysis.stability.agreement,
    }
    files = {"components.csv": to_csv((k, v[:rank]) for k, v in numbers.items() if v is not None)}
    if parts := analysis.components:
        loadings = zip(analysis.names, parts.loadings.T, strict=True)
        files["loadings.csv"] = to_csv([("variable", list(table.columns)), *loadings])
    if parts and parts.scores is not None:
        scores = zip(analysis.names, parts.scores.T, strict=True)
        numbered = isinstance(table.rows[0], int)
        rows = ("row", np.array(table.rows)) if numbered else ("sample", list(table.rows))
        files["scores.csv"] = to_csv([rows, *table.labels.items(), *scores])
    return files
