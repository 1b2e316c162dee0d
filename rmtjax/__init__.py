"""Which principal components are real, and how strong: random matrix statistics in JAX."""
