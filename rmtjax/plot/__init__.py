"""Plots. Each draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from rmtjax.plot.components import loadings as loadings
from rmtjax.plot.components import scores as scores
from rmtjax.plot.fits import likelihood_profile as likelihood_profile
from rmtjax.plot.fits import overview as overview
from rmtjax.plot.fits import scree as scree
from rmtjax.plot.fits import spectrum_fit as spectrum_fit
from rmtjax.plot.fits import variance_explained as variance_explained
from rmtjax.plot.laws import histogram as histogram
from rmtjax.plot.laws import power_curve as power_curve
from rmtjax.plot.laws import tracy_widom_quantiles as tracy_widom_quantiles
from rmtjax.plot.layers import across_depth as across_depth
from rmtjax.plot.maps import score_map as score_map
