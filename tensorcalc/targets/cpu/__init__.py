"""Runs a plan on NumPy's arrays, with kernels, BLAS and threads."""
