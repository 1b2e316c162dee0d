"""Likelihoods, noise, rank, fits, tests and power."""
