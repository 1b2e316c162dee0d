"""Triton's source. A kernel takes its input arrays, sizes, output arrays and constants, in order.

Matrices are scaled to about 1. Where a matrix has one thread, arrays are laid out in tiles: the
last axis holds `LANES` matrices, so that a warp reads them together.
"""
