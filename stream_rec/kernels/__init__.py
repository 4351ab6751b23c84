"""Additions to numba that the kernels are written in."""
