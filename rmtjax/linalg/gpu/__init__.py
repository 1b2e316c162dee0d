"""Eigensolver kernels for NVIDIA GPUs."""

from rmtjax.linalg.portable import eigh as eigh
from rmtjax.linalg.portable import tridiagonal_eigvalsh as tridiagonal_eigvalsh
