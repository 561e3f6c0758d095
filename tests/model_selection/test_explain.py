"""Permutation importance."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jaxsmo
from jaxsmo import fit
from jaxsmo.model_selection import shuffling
from tests.support.datasets import make_blobs


def test_explain_matches_label_columns_by_name_and_keeps_every_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "z"])
    y = pd.DataFrame({"a": X.x > 0, "b": X.z > 0})
    model = fit(X, y)
    assert jaxsmo.explain(model, X, y[["b", "a"]]) == jaxsmo.explain(model, X, y)
    X = rng.normal(size=(20_000, 2))
    X[:3, 0] += 9
    model = fit(X[:500], np.arange(500) < 3)
    assert jaxsmo.explain(model, X, np.arange(20_000) < 3)[0].column == "x1"
    frame = pd.DataFrame({"x": X[:60, 1], "y": np.where(X[:60, 1] > 0, "p", "q")})
    frame.loc[0, "y"] = None
    model = fit(frame, "y", missing="drop")
    assert jaxsmo.explain(model, frame, "y") == jaxsmo.explain(model, frame[1:], "y")


@pytest.mark.parametrize("kernel", [jaxsmo.Linear(), jaxsmo.RBF(), jaxsmo.Polynomial(2)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_updated_dot_products_give_the_importances_of_full_predictions(
    monkeypatch, kernel, is_sparse
):
    X, y = make_blobs(60, 3, 6)
    X = scipy.sparse.csr_array(X * (X > 0)) if is_sparse else X + 1000
    model = jaxsmo.fit(X, y, kernel=kernel, scale="none" if is_sparse else "standard")
    expected = jaxsmo.explain(model, X)
    for module in shuffling, sys.modules[jaxsmo.explain.__module__]:
        monkeypatch.setattr(module, "MIN_INCREMENTAL_COLUMNS", 2)
    actual = {entry.column: entry.importance for entry in jaxsmo.explain(model, X)}
    assert actual == pytest.approx({entry.column: entry.importance for entry in expected})
