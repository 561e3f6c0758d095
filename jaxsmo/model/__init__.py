"""The model that `fit` returns, and its predictions."""
