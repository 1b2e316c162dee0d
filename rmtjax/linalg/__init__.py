"""From data to covariance to eigenvalues."""

from rmtjax.linalg.eigen import eigh as eigh
from rmtjax.linalg.eigen import eigvalsh as eigvalsh
from rmtjax.linalg.functions import matrix_function as matrix_function
from rmtjax.linalg.moments import covariance as covariance
from rmtjax.linalg.roots import inverse_root as inverse_root
from rmtjax.linalg.singular import svd as svd
from rmtjax.linalg.singular import svdvals as svdvals
from rmtjax.linalg.spectra import Spectrum as Spectrum
from rmtjax.linalg.spectra import spectrum as spectrum
from rmtjax.linalg.streams import Moments as Moments
from rmtjax.linalg.top import top_eigh as top_eigh
from rmtjax.linalg.tridiagonal import tridiagonal_eigvalsh as tridiagonal_eigvalsh
