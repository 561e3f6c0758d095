"""Kernels, and the kernel matrix as an operator on rows of data."""
