"""Working-set SMO: the default solver for every kernel."""
