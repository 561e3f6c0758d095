"""Calibrated probabilities match the class frequencies."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from jaxsmo import CSVC, RBF, Linear, NuSVC, fit
from tests.support.datasets import load_course_data, make_blobs
from tests.support.oracle import build_libsvm_estimator


def make_imbalanced_data(row_count, positive_fraction=0.05):
    rng = np.random.default_rng(0)
    y = rng.random(row_count) < positive_fraction
    return rng.normal(size=(row_count, 3)) + y[:, None], y


def compute_log_losses(X, y, train_count, svm, kernel=RBF(), **options):
    """jaxsmo's and scikit-learn's log losses on the rows after the first `train_count`."""
    fitted = fit(
        X[:train_count], y[:train_count], svm=svm, kernel=kernel, probability=True, **options
    )
    calibrated = CalibratedClassifierCV(
        build_libsvm_estimator(svm, kernel, tol=1e-3, **options), ensemble=False
    )
    calibrated.fit(X[:train_count], y[:train_count])
    return [
        log_loss(y[train_count:], model.predict_proba(X[train_count:]))
        for model in (fitted, calibrated)
    ]


def load_imbalanced_data(name):
    if name == "digits":
        X, digit = load_digits(return_X_y=True)
        X, y = X[:, ::3], digit == 8
    else:
        X, sign = map(
            np.concatenate,
            zip(load_course_data("concrete-train"), load_course_data("concrete-test"), strict=True),
        )
        mask = (sign < 0) | (np.arange(len(sign)) % 4 == 0)
        X, y = X[mask], sign[mask] > 0
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("C", [0.001, 0.1, 3])
@pytest.mark.parametrize("name", ["digits", "concrete"])
def test_imbalanced_calibration_matches_sklearn(name, C, class_weight):
    X, y = load_imbalanced_data(name)
    actual, expected = compute_log_losses(X, y, len(y) // 2, CSVC(C), class_weight=class_weight)
    assert actual <= 1.03 * expected


def test_class_weights_do_not_bias_probabilities():
    X, y = make_imbalanced_data(7500)
    model = fit(X[:1500], y[:1500], class_weight="balanced", probability=True)
    probabilities = model.predict_proba(X[1500:])[:, 1]
    assert (
        probabilities.mean() == pytest.approx(0.053, abs=0.01)
        and log_loss(y[1500:], probabilities) < 0.156
    )


def test_probabilities_are_independent_of_predicted_labels():
    rng = np.random.default_rng(0)
    y = rng.random(3200) < 0.3
    X = 0.02 * rng.normal(size=(3200, 3)) + 0.05 * y[:, None]
    model = fit(X[:200], y[:200], kernel=Linear(), probability=True)
    assert not model.predict(X).any() and log_loss(y[200:], model.predict_proba(X[200:])) < 0.06


def test_sample_weights_equal_row_repetition():
    X, y = make_imbalanced_data(400, 0.3)
    weights = np.where(y, 1, 4)
    weighted = fit(X, y, weights=weights, probability=True).predict_proba(X)
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), probability=True).predict_proba(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)
    assert np.average(weighted[:, 1], weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=0.01
    )


def test_row_limit_preserves_base_rate():
    X, y = make_imbalanced_data(16_000, 0.2)
    weights = np.random.default_rng(1).lognormal(size=len(y))
    probabilities = fit(X, y, weights=weights, probability=True).predict_proba(X)[:, 1]
    assert np.average(probabilities, weights=weights) == pytest.approx(
        np.average(y, weights=weights), abs=0.01
    )


@pytest.mark.parametrize(
    ("svm", "class_weight"), [(CSVC(), None), (CSVC(), {0: 20}), (NuSVC(0.6), None)]
)
def test_multiclass_calibration_matches_sklearn_and_is_seeded(svm, class_weight):
    X, y = make_blobs(6000, 4, feature_count=3)
    actual, expected = compute_log_losses(X, y, 400, svm, class_weight=class_weight)
    assert actual <= 1.03 * expected
    first, repeated = (
        fit(X[:400], y[:400], probability=True, key=1).predict_proba(X) for _ in "ab"
    )
    assert (first == repeated).all()
    np.testing.assert_allclose(first.sum(axis=1), 1)
