"""A fit as the command and the service ask for it, and as they give it back."""

from dataclasses import replace
from typing import Any

import numpy as np

from rmtjax.inference.fit import fit_spikes
from rmtjax.inference.result import SpikeFit
from rmtjax.io.table import Table
from rmtjax.linalg import Spectrum


def fit_table(
    table: Table, eigenvalues: bool = False, p: int | None = None, **options: Any
) -> tuple[SpikeFit, Table]:
    """The fit, and the table with a note if it was taken for a list of eigenvalues."""
    shape = table.values.shape
    is_list = len(shape) == 2 and 1 in shape and isinstance(table.values, np.ndarray)
    if eigenvalues and not is_list:
        raise ValueError(f"--eigenvalues needs one column or one row of numbers, not {shape}.")
    if is_list and not eigenvalues:
        steps = np.diff(table.values.real.astype(float).ravel())
        if len(steps) < 2 or not ((steps <= 0).all() or (steps >= 0).all()):
            raise ValueError(
                f"A fit needs several rows and columns of numbers, and this has {shape[0]} x "
                f"{shape[1]}. If they are eigenvalues, pass --eigenvalues. "
                + " ".join(table.report())
            )
    if not is_list:
        if p is not None:
            raise ValueError("--p goes with a list of eigenvalues. A table shows its own.")
        return fit_spikes(table.values, **options), table
    spectrum = Spectrum(table.values.ravel(), dof=options.pop("dof", None), p=p)
    note = f"Read {table.values.size:,} numbers as the eigenvalues of a covariance matrix."
    return fit_spikes(spectrum, **options), replace(table, notes=[note])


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
