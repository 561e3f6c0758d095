"""`fit` and `train`: from data to a model."""
