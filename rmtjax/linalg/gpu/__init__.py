"""Eigensolver kernels for NVIDIA GPUs. Importing this does not import Triton."""

from rmtjax.linalg.gpu.choice import band_case as band_case
from rmtjax.linalg.gpu.choice import eigh as eigh
from rmtjax.linalg.gpu.choice import solve as solve
from rmtjax.linalg.gpu.choice import tridiagonal_case as tridiagonal_case
from rmtjax.linalg.gpu.choice import tridiagonal_eigvalsh as tridiagonal_eigvalsh
from rmtjax.linalg.gpu.verdicts import serves as serves
