"""Ways to solve a `Problem`. `base` says what a solver is."""
