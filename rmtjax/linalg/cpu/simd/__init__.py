"""SIMD values for Numba: code that reads as if on one number works on a register of them."""
