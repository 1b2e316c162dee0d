"""Which principal components are real, and how strong: random matrix statistics in JAX."""

from rmtjax import simulate as simulate
from rmtjax.estimators.denoising import denoise as denoise
from rmtjax.estimators.discriminants import discriminant_analysis as discriminant_analysis
from rmtjax.estimators.factors import factor_analysis as factor_analysis
from rmtjax.estimators.scaling import mds as mds
from rmtjax.estimators.shrinkage import shrink_covariance as shrink_covariance
from rmtjax.estimators.sparse import sparse_pca as sparse_pca
from rmtjax.hypotheses.cca import cca as cca
from rmtjax.hypotheses.equal_covariance import (
    equal_covariance_test as equal_covariance_test,
)
from rmtjax.hypotheses.james import james_log_ratio as james_log_ratio
from rmtjax.hypotheses.manova import manova as manova
from rmtjax.hypotheses.regression import regression_test as regression_test
from rmtjax.hypotheses.sphericity import sphericity_test as sphericity_test
from rmtjax.inference.fit import estimate_rank as estimate_rank
from rmtjax.inference.fit import fit_spikes as fit_spikes
from rmtjax.inference.general_likelihood import general_log_likelihood as general_log_likelihood
from rmtjax.inference.likelihoods import mp_log_likelihood as mp_log_likelihood
from rmtjax.inference.likelihoods import spiked_log_likelihood as spiked_log_likelihood
from rmtjax.inference.likelihoods import tw_log_likelihood as tw_log_likelihood
from rmtjax.inference.noise.report import Noise as Noise
from rmtjax.inference.result import SpikeFit as SpikeFit
from rmtjax.inference.result import Status as Status
from rmtjax.laws.ensembles import Hermite as Hermite
from rmtjax.laws.ensembles import Jacobi as Jacobi
from rmtjax.laws.ensembles import Laguerre as Laguerre
from rmtjax.laws.general_marchenko_pastur import GeneralMarchenkoPastur as GeneralMarchenkoPastur
from rmtjax.laws.hciz import log_hciz as log_hciz
from rmtjax.laws.largest_jacobi_root import LargestJacobiRoot as LargestJacobiRoot
from rmtjax.laws.largest_wishart_root import LargestWishartRoot as LargestWishartRoot
from rmtjax.laws.marchenko_pastur import MarchenkoPastur as MarchenkoPastur
from rmtjax.laws.root_over_trace import RootOverTrace as RootOverTrace
from rmtjax.laws.sample_spike import SampleSpike as SampleSpike
from rmtjax.laws.semicircle import Semicircle as Semicircle
from rmtjax.laws.spacings import SpacingRatio as SpacingRatio
from rmtjax.laws.spacings import WignerSurmise as WignerSurmise
from rmtjax.laws.spacings import spacing_ratios as spacing_ratios
from rmtjax.laws.spiked_tracy_widom import SpikedTracyWidom as SpikedTracyWidom
from rmtjax.laws.tracy_widom import TracyWidom as TracyWidom
from rmtjax.laws.wachter import Wachter as Wachter
from rmtjax.laws.wishart import Wishart as Wishart
from rmtjax.linalg import Spectrum as Spectrum
from rmtjax.linalg import covariance as covariance
from rmtjax.linalg import eigh as eigh
from rmtjax.linalg import eigvalsh as eigvalsh
from rmtjax.linalg import inverse_root as inverse_root
from rmtjax.linalg import matrix_function as matrix_function
from rmtjax.linalg import spectrum as spectrum
from rmtjax.linalg import svd as svd
from rmtjax.linalg import svdvals as svdvals
from rmtjax.linalg import top_eigh as top_eigh
from rmtjax.planning.roy import cca_power as cca_power
from rmtjax.planning.roy import manova_power as manova_power
from rmtjax.planning.spike import power as power
from rmtjax.planning.spike import sample_size as sample_size
