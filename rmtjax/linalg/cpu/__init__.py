"""Eigensolver kernels for processors with SIMD lanes."""
