"""Eigensolver kernels for NVIDIA GPUs."""
