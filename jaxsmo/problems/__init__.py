"""The quadratic program, the formulations that reduce to it, and the split into binary machines."""
