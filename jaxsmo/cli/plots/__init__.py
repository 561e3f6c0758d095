"""Plots. matplotlib is optional, so these modules are imported only when needed."""
