"""Tests of hypotheses about means, correlations and covariances, one a file."""
