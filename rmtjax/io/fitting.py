"""A fit as the command and the service ask for it, and as they give it back."""

from typing import Any

import numpy as np

from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit
from rmtjax.io.question import Answer, Question
from rmtjax.io.table import Table
from rmtjax.io.triangle import is_symmetric
from rmtjax.linalg import Moments, Spectrum
from rmtjax.linalg.recognition import is_covariance

# Programs often save only the top 10 or 20 eigenvalues.
LONGEST_PARTIAL_LIST = 50


def fit_table(
    table: Table,
    eigenvalues: bool = False,
    p: int | None = None,
    trace: float | None = None,
    **options: Any,
) -> tuple[SpikeFit, Table]:
    """The fit of a file's numbers, and the table with a note if they are no samples."""
    data = values = table.values
    if values.ndim == 2 and isinstance(values, np.ndarray) and 1 in values.shape:
        data = _spectrum(table, eigenvalues, options.pop("dof", None), p, trace)
        table = table.noting(f"Read {values.size:,} numbers as a covariance matrix's eigenvalues.")
    elif eigenvalues or p is not None or trace is not None:
        raise ValueError(
            f"Eigenvalues need one column or one row of numbers, and this has {values.shape}."
        )
    elif is_symmetric(values):
        if not is_covariance(values):
            raise ValueError(
                "This table is symmetric, so it holds no samples, and it is no covariance or "
                "correlation matrix either. For distances, there is `mds` in the Python library."
            )
        if options.get("dof") is None:
            raise Question(
                "This table is symmetric, as a covariance matrix is and samples are not. Its "
                "degrees of freedom are the number of samples less 1.",
                Answer("it is a covariance or correlation matrix", {"dof": None}),
            )
        data = Moments.from_covariance(values, options.pop("dof"))
        table = table.noting(f"Read the table as the covariance of {len(values):,} variables.")
    try:
        return fit_spikes(data, **options), table
    except ValueError as error:
        cause, remedy, _ = str(error).partition(" Take differences, or log returns,")
        if not remedy:
            raise
        raise Question(
            cause,
            Answer("they are prices", {"log_returns": True}),
            Answer("their changes are what matters", {"differences": True}),
        ) from error


def _spectrum(
    table: Table, certain: bool, dof: float | None, p: int | None, trace: float | None
) -> Spectrum:
    values = table.values.ravel()
    if not (certain or _is_sorted(values.real)):
        rows, columns = table.values.shape
        text = f"A fit needs several rows and columns of numbers, and this has {rows} x {columns}."
        raise Question(
            " ".join([text, *table.report()]), Answer("they are eigenvalues", {"eigenvalues": True})
        )
    count = len(values)
    # A correlation matrix's eigenvalues add up to their number.
    whole = (
        count > LONGEST_PARTIAL_LIST
        or count >= (dof or np.inf)
        or np.isclose(values.sum(), count, 1e-3)
    )
    if (p is None and not whole) or (trace is not None and None in (p, dof)):
        raise Question(
            f"These {count} eigenvalues may be all there are, or only the largest.",
            Answer("they are all", {"p": count}),
            Answer("they are the largest", {"p": None, "dof": None, "trace": None}),
        )
    if p is not None and trace is None and count < (expected := min(p, dof or 0)):
        raise Question(
            f"There are {count} eigenvalues, and these sizes give {expected:.0f}.",
            Answer("they are the largest", {"trace": None}),
        )
    return Spectrum(values, dof=dof, p=p, trace=trace)


def _is_sorted(values: np.ndarray) -> bool:
    rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
    return len(values) > 2 and not (rising.any() and falling.any())


def refuse_stack(table: Table) -> None:
    if table.values.ndim > 2:
        raise Question(
            f"A plot or a report needs one table, and this is a stack: {table.values.shape}.",
            Answer("all its rows belong in one table", {"flatten": True}),
        )


def fit_fields(fit: SpikeFit) -> dict[str, Any]:
    """The fit's public fields by name, as arrays and as dictionaries of them."""
    spectrum = fit.spectrum
    names = ["rank", "spikes", "noise_variance", "pvalues", "overlaps", "status", "alpha"]
    names += ["components", "mean", "column_variance"]
    names += ["variance_share", "standardized_variance_share"]
    names += ["scores"] * (fit.scores_by_component is not None)
    fields = {name: getattr(fit, name) for name in names}
    noise = {name: value for name, value in fit.noise._asdict().items() if value is not None}
    return {
        **{name: np.asarray(value) for name, value in fields.items() if value is not None},
        "confidence_interval": np.stack(fit.confidence_interval()),
        "spectrum": {
            name: np.asarray(getattr(spectrum, name)) for name in ("eigenvalues", "dof", "p")
        },
        "noise": {name: np.asarray(value) for name, value in noise.items()},
    }


def table_fields(table: Table) -> dict[str, Any]:
    """What the reader did, and the names that go with `components` and `scores`."""
    names = "columns", "rows", "notes"
    return {name: list(getattr(table, name)) for name in names} | {"set_aside": table.set_aside}
