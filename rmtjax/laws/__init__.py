"""Probability laws of random matrix theory, one a file."""
