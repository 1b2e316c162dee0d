"""The largest eigenvalues and their vectors."""

from rmtjax._arrays import ArrayLike
from rmtjax.linalg.eigen import Eigenpairs, eigh


def top_eigh(S: ArrayLike, k: int) -> Eigenpairs:
    """The `k` largest eigenvalues, descending, and their eigenvectors, one a column."""
    values, vectors = eigh(S)
    return Eigenpairs(values[..., ::-1][..., :k], vectors[..., ::-1][..., :k])
