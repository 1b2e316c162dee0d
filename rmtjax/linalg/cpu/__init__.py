"""Eigensolver kernels for processors with SIMD lanes."""

from rmtjax.linalg.cpu.solvers import eigh as eigh
from rmtjax.linalg.cpu.solvers import host_eigh as host_eigh
from rmtjax.linalg.cpu.solvers import tridiagonal_eigvalsh as tridiagonal_eigvalsh
