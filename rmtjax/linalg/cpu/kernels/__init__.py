"""The algorithms, in Numba. They are imported only to be compiled."""
