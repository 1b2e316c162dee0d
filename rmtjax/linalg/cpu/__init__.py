"""Eigensolver kernels for processors with SIMD lanes."""

from rmtjax.linalg.cpu.products import hermitian_product as hermitian_product
from rmtjax.linalg.cpu.products import skinny_product as skinny_product
from rmtjax.linalg.cpu.solvers import eigh as eigh
from rmtjax.linalg.cpu.solvers import gram_eigvalsh as gram_eigvalsh
from rmtjax.linalg.cpu.solvers import host_covariance as host_covariance
from rmtjax.linalg.cpu.solvers import host_eigh as host_eigh
from rmtjax.linalg.cpu.solvers import host_gram_eigvalsh as host_gram_eigvalsh
from rmtjax.linalg.cpu.solvers import suits_gram as suits_gram
from rmtjax.linalg.cpu.solvers import suits_pairs as suits_pairs
from rmtjax.linalg.cpu.solvers import suits_svd as suits_svd
from rmtjax.linalg.cpu.solvers import svd as svd
from rmtjax.linalg.cpu.solvers import tridiagonal_eigvalsh as tridiagonal_eigvalsh
from rmtjax.linalg.cpu.solvers import tridiagonalize_band as tridiagonalize_band
