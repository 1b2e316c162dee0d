"""All the files of a report, and the folder that they go to."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rmtjax._core.drafts import replacing
from rmtjax._core.labels import Labels, matched
from rmtjax.inference.result import SpikeFit
from rmtjax.inference.stability import Stability
from rmtjax.inference.storage import write_fit
from rmtjax.io.table import Table
from rmtjax.plot.fits import single
from rmtjax.report.analysis import Analysis
from rmtjax.report.document import document
from rmtjax.report.pictures import pictures
from rmtjax.report.sheets import sheets

REPORT = "report.html"
FILES = (
    *(REPORT, "components.csv", "loadings.csv", "scores.csv", "fit.npz"),
    *("scree.png", "spectrum.png", "loadings.png", "scores.png"),
)
OUR_MARK = b'<meta name="generator" content="rmtjax">'


def save_report(
    fit: SpikeFit | Stability,
    folder: str | os.PathLike[str],
    *,
    rotation: str | None = None,
    groups: Sequence[Any] | None = None,
    title: str = "the data",
) -> Path:
    """Write what `rmtjax fit --out` writes, and return the path of the HTML report.

    Args:
        fit: of one data set; or the result of `stability`, which the report then includes.
        folder: it is made if need be. An earlier report's files there are replaced, and no others.
        rotation: `"varimax"` or `"oblimin"`, for the loadings and scores.
        groups: a label for each sample, to mark the scores by.
        title: what the report calls the data.
    """
    halves, fit = (fit, fit.fit) if isinstance(fit, Stability) else (None, fit)
    fit = single(fit)[0]
    names = fit.labels or Labels(None, None)
    columns, rows = (
        range(np.size(uses) * (uses is not None)) if given is None else list(given)
        for given, uses in ((names.columns, fit.noise.column_use), (names.rows, fit.noise.row_use))
    )
    labels = {}
    if groups is not None:
        texts = np.asarray(matched(groups, names.rows, "groups", "row"), object).ravel()
        labels[str(getattr(groups, "name", None) or "group")] = list(map(str, texts))
    table = Table(None, columns, rows, labels=labels)
    analysis = Analysis(fit, table, title, rotation, next(iter(labels), None), halves)
    check_folder(Path(folder))
    return write_folder(Path(folder), report_files(analysis))


def report_files(analysis: Analysis) -> dict[str, bytes]:
    fit, table = analysis.fit, analysis.table
    if fit.labels is None and table.values is not None and fit.components is not None:
        fit = replace(fit, labels=Labels(table.row_names(), table.columns))
    write_fit(fit, saved := io.BytesIO())
    drawn = pictures(analysis)
    return {
        REPORT: document(analysis, drawn),
        **sheets(analysis),
        **drawn,
        "fit.npz": saved.getvalue(),
    }


def check_folder(folder: Path, source: Path | None = None) -> None:
    """Refuse to overwrite the `source` of the data, or any file that no report wrote."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and the report needs a folder.")
    taken = [folder / name for name in FILES if (folder / name).exists()]
    if folder / REPORT in taken and OUR_MARK in (folder / REPORT).read_bytes()[:200]:
        taken = [path for path in taken if source and source.exists() and path.samefile(source)]
    if taken:
        raise ValueError(f"The report would overwrite {taken[0]}. Name another folder.")


def write_folder(folder: Path, files: dict[str, bytes]) -> Path:
    """An earlier report's files go too, so that the folder never mixes two results."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        if name not in files:
            (folder / name).unlink(missing_ok=True)
            continue
        with replacing(folder / name) as file:
            file.write(files[name])
    return folder / REPORT
