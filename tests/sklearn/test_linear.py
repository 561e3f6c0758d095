"""The linear estimators, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import svm as sklearn_svm

from jaxsmo import InputError
from jaxsmo import sklearn as estimators
from tests.support.datasets import make_blobs, make_samples
from tests.support.oracle import LIBLINEAR_OPTIONS

ROW_COUNT = 120


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearSVC", {}),
        ("LinearSVC", {"class_weight": "balanced", "intercept_scaling": 5}),
        ("LinearSVC", {"loss": "hinge", "fit_intercept": False}),
        ("LinearSVR", {"epsilon": 0.3}),
    ],
)
def test_coefficients_match_sklearn(name, options):
    X, y = make_blobs(ROW_COUNT, 3)
    weights = 1.0 + y + (X[:, 0] > 0)
    actual = getattr(estimators, name)(**options).fit(X, y, weights)
    expected = getattr(sklearn_svm, name)(**options, **LIBLINEAR_OPTIONS).fit(X, y, weights)
    for attribute in ("coef_", "intercept_"):
        actual_value, expected_value = getattr(actual, attribute), getattr(expected, attribute)
        np.testing.assert_allclose(actual_value, expected_value, atol=1e-3, strict=True)


@pytest.mark.parametrize("class_count", [2, 3])
def test_zero_weight_class_is_never_predicted(class_count):
    X, y = make_blobs(ROW_COUNT, class_count)
    weights = dict.fromkeys(range(class_count), 1) | {1: 0}
    predicted = (
        estimators.LinearSVC(class_weight=weights).fit(X, y).predict(np.vstack([X, 1e3 * X]))
    )
    assert set(predicted) == set(range(class_count)) - {1}


@pytest.mark.parametrize("row_count", [60, 200])
@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR", "SVC", "SVR"])
def test_timestamp_column_does_not_change_linear_fit(name, row_count):
    rng = np.random.default_rng(0)
    x, seconds = rng.normal(size=row_count), 1.7e9 + rng.uniform(0, 3e7, row_count)
    y = x > 0 if name.endswith("C") else x
    options = {} if "Linear" in name else {"kernel": "linear"}
    model = getattr(estimators, name)(**options).fit(np.c_[x, seconds], y)
    assert model.model_.converged and model.score(np.c_[x, seconds], y) > 0.96
    if "Linear" not in name:  # with a free bias, an offset changes nothing, and 1e3 has no penalty
        scaled = np.c_[x, (seconds - 1.7e9) / 3e5]
        expected = getattr(sklearn_svm, name)(kernel="linear", tol=1e-5).fit(scaled, y)
        np.testing.assert_allclose(np.ravel(model.coef_)[0], expected.coef_[0, 0], rtol=0.01)


@pytest.mark.parametrize(
    "options", [{"penalty": "l1", "loss": "hinge"}, {"multi_class": "crammer_singer"}]
)
def test_linear_svc_rejects_unsupported_options(options):
    with pytest.raises(InputError, match=next(iter(options.values()))):
        estimators.LinearSVC(**options).fit(*make_samples(ROW_COUNT))
