"""Generated and bundled data sets."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from tests.support.environment import DATA_DIRECTORY


def load_course_data(name):
    table = np.loadtxt(DATA_DIRECTORY / f"{name}.txt", delimiter=",")
    return table[:, :-1], table[:, -1]


def make_samples(row_count, feature_count=4, seed=0, task="classification"):
    """Normal points, with a noisy nonlinear target or its sign."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    y = X[:, 0] + X[:, 1] * X[:, -1] + 0.4 * rng.normal(size=row_count)
    return X, y if task == "regression" else np.where(y > 0, 1, -1)


def make_blobs(row_count, class_count, feature_count=4, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    return 1.5 * rng.normal(size=(class_count, feature_count))[y] + rng.normal(
        size=(row_count, feature_count)
    ), y


def make_loan_table(row_count=100):
    """A raw table: an id, dates, very different scales, text, and a rare class that sorts first."""
    import pandas as pd

    rng = np.random.default_rng(0)
    debt, income = rng.uniform(0, 1, row_count), rng.lognormal(10.5, 0.4, row_count).round()
    risk = debt - income / 4e5 + rng.normal(0, 0.05, row_count)
    columns = {
        "customer_id": [f"{number:05}" for number in range(row_count)],
        "opened": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
        "income": income,
        "debt": debt.round(3),
        "home": rng.choice(["owner", "tenant"], row_count),
        "status": np.where(risk > 0.7, "bad", "good"),
    }
    return pd.DataFrame(columns)


CANCER_X, _CANCER_CLASSES = load_breast_cancer(return_X_y=True)
CANCER_Y = 2 * _CANCER_CLASSES - 1
