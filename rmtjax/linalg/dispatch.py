"""Which solver serves which platform. Nothing here has a derivative."""

from rmtjax.linalg import cpu, gpu, portable
from rmtjax.linalg.hermitian import real_dtype
from rmtjax.linalg.routine import Member, routine


def _eigh_results(matrix: Member, *, vectors: bool) -> list[Member]:
    shape, dtype = matrix
    values = shape[:1], real_dtype(dtype)
    return [values, matrix] if vectors else [values]


eigh = routine("rmtjax_eigh", _eigh_results, cpu=cpu.eigh, cuda=gpu.eigh, default=portable.eigh)

tridiagonal_eigvalsh = routine(
    "rmtjax_tridiagonal_eigvalsh",
    lambda diagonal, off_diagonal, top: [((top,), diagonal[1])],
    cpu=cpu.tridiagonal_eigvalsh,
    cuda=gpu.tridiagonal_eigvalsh,
    default=portable.tridiagonal_eigvalsh,
)
