"""Rebuild the files in data/.

    python scripts/make_data.py Concrete_Data.csv

The argument is the UCI Concrete Compressive Strength table, as comma-separated text with a header.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

DATA = Path(__file__).parent.parent / "data"


def write_table(name: str, X: np.ndarray, is_positive: np.ndarray) -> None:
    np.savetxt(DATA / name, np.column_stack([X, np.where(is_positive, 1, -1)]), "%.8g", ",")


def main(concrete: str) -> None:
    X, species = load_iris(return_X_y=True)
    write_table("iris-versicolor.txt", X, species == 1)
    write_table("iris-virginica.txt", X, species != 2)

    table = np.loadtxt(concrete, delimiter=",", skiprows=1)
    X, is_strong = table[:, :-1], table[:, -1] >= 35
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    is_test = np.arange(len(X)) % 10 >= 7
    write_table("concrete-train.txt", X[~is_test], is_strong[~is_test])
    write_table("concrete-test.txt", X[is_test], is_strong[is_test])


if __name__ == "__main__":
    main(sys.argv[1])
