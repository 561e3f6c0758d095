"""Reference results: LIBSVM through scikit-learn, and the KKT conditions in float64 NumPy."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import svm as sklearn_svm

import jaxsmo
from tests.support.settings import get_type_name


def compute_kernel_matrix(kernel, X, Z):
    X, Z = np.asarray(X, float), np.asarray(Z, float)
    if isinstance(kernel, jaxsmo.Linear):
        return X @ Z.T
    if isinstance(kernel, jaxsmo.RBF):
        return np.exp(-float(kernel.gamma) * cdist(X, Z, "sqeuclidean"))
    inner = float(kernel.gamma) * X @ Z.T + float(kernel.coef0)
    return np.tanh(inner) if isinstance(kernel, jaxsmo.Sigmoid) else inner**kernel.degree


def get_dense_coefficients(model, row_count):
    """yα for every training row."""
    coef = np.zeros(row_count)
    coef[getattr(model, "support", slice(None))] = model.coef
    return coef


def compute_kkt_gap_and_objective(model, X, y, weights=1.0):
    """A C-SVC's KKT gap and dual objective, after checking that its α is feasible."""
    coef, upper_bound = (
        get_dense_coefficients(model, len(y)),
        float(model.svm.C) * np.broadcast_to(weights, len(y)),
    )
    alpha = coef * y
    assert (alpha >= 0).all() and (alpha <= upper_bound * (1 + 1e-7)).all()
    assert abs(coef.sum()) <= 1e-5 * alpha.sum()
    scores = compute_kernel_matrix(model.kernel, X, X[coef != 0]) @ coef[coef != 0]
    below_cap, above_zero, gradient = alpha < upper_bound * (1 - 1e-7), alpha > 0, scores - y
    can_increase, can_decrease = (
        np.where(y > 0, below_cap, above_zero),
        np.where(y > 0, above_zero, below_cap),
    )
    return gradient[can_decrease].max() - gradient[
        can_increase
    ].min(), alpha.sum() - coef @ scores / 2


def compute_kkt_gap(model, X, y, weights=1.0):
    return compute_kkt_gap_and_objective(model, X, y, weights)[0]


def compute_primal_objective(model, X, y, weights=1.0):
    """A linear C-SVC's primal objective."""
    w = np.asarray(model.w, float)
    hinge = np.maximum(0, 1 - y * (X @ w + float(model.bias)))
    return w @ w / 2 + float(model.svm.C) * np.sum(weights * hinge)


def build_libsvm_estimator(svm, kernel, **options):
    """LIBSVM's estimator for the same settings, with a tight tolerance."""
    estimator = {"CSVC": "SVC", "OneClass": "OneClassSVM"}.get(
        get_type_name(svm), get_type_name(svm)
    )
    kernel_name = {"Polynomial": "poly"}.get(get_type_name(kernel), get_type_name(kernel).lower())
    settings = {name: value for name, value in vars(kernel).items() if value is not None}
    if "spread" in settings:
        settings = {"gamma": 0.5 / kernel.spread**2}
    settings |= {
        name: value for name, value in vars(svm).items() if name not in ("loss", "bias", "penalty")
    }
    return getattr(sklearn_svm, estimator)(
        kernel=kernel_name, **settings, **{"tol": 1e-7} | options
    )


def compute_libsvm_objective(fitted, kernel):
    coef, vectors = fitted.dual_coef_[0], fitted.support_vectors_
    return np.abs(coef).sum() - coef @ compute_kernel_matrix(kernel, vectors, vectors) @ coef / 2


def compute_libsvm_scores(fitted, Z):
    return getattr(fitted, "decision_function", fitted.predict)(Z)


LIBLINEAR_OPTIONS = {"tol": 1e-9, "max_iter": 10**6}
