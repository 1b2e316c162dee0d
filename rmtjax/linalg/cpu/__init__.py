"""Eigensolver kernels for processors with SIMD lanes."""

from rmtjax.linalg.cpu.host import host_eigh as host_eigh
from rmtjax.linalg.portable import eigh as eigh
from rmtjax.linalg.portable import tridiagonal_eigvalsh as tridiagonal_eigvalsh
