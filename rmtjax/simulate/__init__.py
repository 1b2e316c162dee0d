"""Exact samplers of random matrices' eigenvalues, and of data with known components."""

from rmtjax.simulate.data import spiked_data as spiked_data
from rmtjax.simulate.factors import factor_returns as factor_returns
from rmtjax.simulate.hermite import hermite_eigenvalues as hermite_eigenvalues
from rmtjax.simulate.jacobi import jacobi_eigenvalues as jacobi_eigenvalues
from rmtjax.simulate.wishart import wishart_eigenvalues as wishart_eigenvalues
