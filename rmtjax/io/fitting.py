"""A fit as the command and the service ask for it, and as they give it back."""

from typing import Any

import numpy as np

from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit
from rmtjax.io.table import Table
from rmtjax.io.triangle import is_symmetric
from rmtjax.linalg import Spectrum


def fit_table(
    table: Table, eigenvalues: bool = False, p: int | None = None, **options: Any
) -> tuple[SpikeFit, Table]:
    """The fit of a file's numbers, and the table with a note if they are no samples."""
    values = table.values
    plain = values.ndim == 2 and isinstance(values, np.ndarray)
    if plain and 1 in values.shape:
        if not (eigenvalues or _is_sorted(values.real.ravel())):
            raise ValueError(
                f"A fit needs several rows and columns of numbers, and this has {len(values)} x "
                f"{values.shape[1]}. If they are eigenvalues, pass --eigenvalues. "
                + " ".join(table.report())
            )
        spectrum = Spectrum(values.ravel(), dof=options.pop("dof", None), p=p)
        note = f"Read {values.size:,} numbers as the eigenvalues of a covariance matrix."
    elif eigenvalues or p is not None:
        raise ValueError(
            f"--eigenvalues and --p need one column or one row of numbers, not {values.shape}."
        )
    elif plain and is_symmetric(values):
        if (dof := options.pop("dof", None)) is None:
            raise ValueError(
                "This table is symmetric, as a covariance matrix is and samples are not. "
                "Pass its --dof, the number of samples less 1."
            )
        spectrum = Spectrum.from_covariance(values, dof)
        note = f"Read the symmetric table as the covariance matrix of {len(values):,} variables."
    else:
        return fit_spikes(values, **options), table
    return fit_spikes(spectrum, **options), table.noting(note)


def _is_sorted(values: np.ndarray) -> bool:
    rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
    return len(values) > 2 and not (rising.any() and falling.any())


def fit_fields(fit: SpikeFit) -> dict[str, Any]:
    """The fit's public fields by name, as arrays and as dictionaries of them."""
    has_data, spectrum = fit.components is not None, fit.spectrum
    names = ["rank", "spikes", "noise_variance", "pvalues", "overlaps", "status", "alpha"]
    names += ["components", "mean", "scores"] * has_data
    noise = {name: value for name, value in fit.noise._asdict().items() if value is not None}
    return {
        **{name: np.asarray(getattr(fit, name)) for name in names},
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
