"""Tests of hypotheses about means, correlations and covariances, one a file."""

# What discriminant analysis shares with MANOVA.
from rmtjax.hypotheses._design import as_codes as as_codes
from rmtjax.hypotheses._design import split_by_group as split_by_group
from rmtjax.hypotheses._roy import roy_log_pvalue as roy_log_pvalue
from rmtjax.hypotheses._subspaces import basis as basis
from rmtjax.hypotheses._subspaces import rounding_of as rounding_of
from rmtjax.hypotheses._tables import check_paired as check_paired
from rmtjax.hypotheses._tables import screened as screened
