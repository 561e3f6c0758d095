"""The solvers for the linear kernel, which keep w."""
