"""The solver for NumPy arrays, which compiles no XLA program."""

import numpy as np

from rmtjax.linalg.hermitian import ASYMMETRY_LIMIT, adjoint, hermitian_part


def host_eigh(matrices: np.ndarray, *, vectors: bool) -> list[np.ndarray]:
    """Ascending eigenvalues, and the eigenvectors if asked. A bad member is NaN."""
    with np.errstate(invalid="ignore"):
        size = abs(matrices).max((-2, -1), initial=0)
        skew = abs(matrices / 2 - adjoint(matrices) / 2).max((-2, -1), initial=0)
        bad = ~(np.isfinite(size) & (skew <= ASYMMETRY_LIMIT / 2 * size))
        clean = np.where(bad[..., None, None], 0, hermitian_part(matrices))
    results = list(np.linalg.eigh(clean)) if vectors else [np.linalg.eigvalsh(clean)]
    for result in results:
        result[bad] = np.nan
    return results
