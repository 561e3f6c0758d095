"""The float64 fallback, and the status of invalid, stalled and interrupted solves."""

import functools

import jax
import numpy as np
import pytest

import jaxsmo
from jaxsmo import CSVC, RBF, SMO, InputError, Linear, NuSVC, Polynomial, Status, fit, train
from tests.support.datasets import CANCER_X, CANCER_Y, make_samples
from tests.support.oracle import compute_kkt_gap, compute_kkt_gap_and_objective
from tests.support.settings import get_type_name


@pytest.mark.parametrize(
    ("kernel", "C"), [(Linear(), 100.0), (Polynomial(), 1e4), (RBF(), 1e5)], ids=get_type_name
)
def test_float32_train_falls_back_to_float64_with_correct_status(kernel, C):
    X = CANCER_X.astype(np.float32)
    model = jax.jit(train)(X, CANCER_Y, svm=CSVC(C), kernel=kernel)
    expected = fit(X, CANCER_Y, svm=CSVC(C), kernel=kernel)
    np.testing.assert_allclose(
        model.decision_function(X), expected.decision_function(X), atol=0.02, rtol=0.01
    )
    np.testing.assert_allclose(
        jax.jit(expected.decision_function)(X), expected.decision_function(X), atol=0.02, rtol=0.01
    )
    assert model.status == Status.PRECISION or (
        model.converged and compute_kkt_gap(model, X, CANCER_Y) <= 2e-3
    )
    if isinstance(kernel, Linear):
        np.testing.assert_allclose(model.w, expected.w, atol=0.01, rtol=0.01)


def test_underestimated_float32_error_falls_back_to_float64(monkeypatch):
    X, y = make_samples(1500)
    monkeypatch.setattr("jaxsmo.solvers.smo.solver.needs_float64", lambda *_: np.False_)
    monkeypatch.setattr("jaxsmo.solvers.smo.convergence.MAX_ATTEMPTS", 1)
    model = fit(X, y, svm=CSVC(100), kernel=RBF(0.05), solver=SMO(1e-11))
    assert (
        model.converged and model.precision == "float64" and compute_kkt_gap(model, X, y) <= 2e-11
    )


def test_invalid_model_has_nan_gradient():
    X, y = make_samples(120)
    gradient = jax.grad(lambda C: train(X, y, svm=CSVC(C)).decision_function(X).sum())
    assert np.isnan(gradient(-1.0))


@pytest.mark.slow
def test_invalid_model_predicts_no_label():
    X, y = make_samples(120)
    asymmetric = X @ X.T + np.triu(np.ones(120))
    # Invalid input is found before any solver runs, and this one compiles fastest.
    train_quickly = functools.partial(train, solver=jaxsmo.SimplifiedSMO())
    for model, Z in [
        (jax.jit(train_quickly)(X, y > 0), X),
        (train(np.ones_like(X), y, svm=NuSVC()), X),
        (train(X * 100, y, kernel=Polynomial(90, 1.0)), X),
        (train_quickly(X, y, kernel=jaxsmo.ChiSquared()), X),
        (train_quickly(X, y, kernel=lambda A, B: A @ B.T / B.var()), X),
        (train_quickly(asymmetric, y, kernel=jaxsmo.Precomputed()), asymmetric),
    ]:
        assert model.status >= Status.OVERFLOW and np.isnan(model.decision_function(Z)).all()
        assert not np.isin(model.predict(Z), (-1, 0, 1)).any()
        with pytest.raises(InputError, match="no usable model"):
            jaxsmo.FittedModel.of(model)


def test_interrupted_model_reports_exact_gap():
    X, y = make_samples(9000, 20)
    fit(X, y, svm=CSVC(1e-3))  # compile before `time_limit` applies
    model = fit(X, y, svm=CSVC(1e3), kernel=RBF(0.01), time_limit=0.3, warn=False)
    assert model.status == Status.INTERRUPTED
    assert (model.gap, model.objective) == pytest.approx(
        compute_kkt_gap_and_objective(model, X, y), rel=0.02
    )


@pytest.mark.parametrize("rows_per_class", [60, 300], ids=["batched", "one program"])
def test_stalled_class_pair_is_solved_separately(rows_per_class):
    rng = np.random.default_rng(0)
    y = np.arange(9).repeat(rows_per_class)
    # Only the first two classes overlap.
    X = rng.normal(size=(len(y), 2)) + 30 * np.maximum(y, 1)[:, None]
    settings = {"svm": CSVC(1e6), "kernel": RBF(0.3)}
    model, pair = fit(X, y, **settings), fit(X[y < 2], y[y < 2], **settings)
    assert model.converged and model.step_counts[0] < 10 * pair.steps
    assert np.mean(model.predict(X[y < 2]) == pair.predict(X[y < 2])) > 0.99
