"""Squared losses, bias modes and coordinate descent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn import svm as sklearn_svm
from sklearn.model_selection import PredefinedSplit, cross_val_score

import jaxsmo
from jaxsmo import CSVC, CoordinateDescent, InputError, Linear, Newton, Status, fit
from tests.support.datasets import make_samples
from tests.support.oracle import LIBLINEAR_OPTIONS, get_dense_coefficients
from tests.support.settings import LINEAR_VARIANTS, SQUARED_HINGE, get_type_name

ROW_COUNT = 120


def get_variant_name(svm):
    return svm.variation


def compute_relative_duality_gap(model, X, y, weights):
    """(primal − dual) / primal, from the textbook's formulas, after checking α's feasibility."""
    svm, coef, upper_bound = model.svm, get_dense_coefficients(model, len(y)), model.svm.C * weights
    w, bias = X.T @ coef, float(model.bias)
    if isinstance(svm, CSVC):
        assert (coef * y >= 0).all()
        errors, linear_term = 1 - y * (X @ w + bias), coef @ y
    else:
        errors, linear_term = (
            abs(y - X @ w - bias) - svm.epsilon,
            coef @ y - svm.epsilon * abs(coef).sum(),
        )
    assert svm.squared or (abs(coef) <= upper_bound * (1 + 1e-9)).all()
    expected = {"free": (coef.sum(), 0), "regularised": (bias, coef.sum()), "none": (bias, 0)}
    assert np.isclose(*expected[svm.bias], atol=1e-8)
    penalty = (w @ w + (svm.bias == "regularised") * bias**2) / 2
    primal_value = penalty + upper_bound @ np.maximum(errors, 0) ** (1 + svm.squared)
    dual_value = linear_term - penalty - svm.squared * np.sum(coef**2 / (4 * upper_bound))
    assert model.objective == pytest.approx(dual_value)
    return 1 - dual_value / primal_value


def make_sparse_documents(class_count):
    """Sparse rows of a shape for which `Auto` selects coordinate descent."""
    X = scipy.sparse.random_array((2100, 9000), density=2e-3, format="csr", rng=0)
    return X, (X @ np.random.default_rng(0).normal(size=(9000, class_count))).argmax(axis=1)


@pytest.mark.parametrize("solver", [Newton(1e-6), CoordinateDescent(1e-6)], ids=get_type_name)
@pytest.mark.parametrize("svm", LINEAR_VARIANTS, ids=get_variant_name)
def test_each_variant_closes_the_duality_gap(svm, solver):
    X, y = make_samples(ROW_COUNT, task=svm.task)
    X[1], y[1], X[2] = X[0], y[0], -0.5  # a repeated row, and one that becomes zeros
    weights = np.random.default_rng(0).choice([0.5, 2], ROW_COUNT)
    model = fit(X + 0.5, y, svm=svm, kernel=Linear(), solver=solver, weights=weights)
    assert model.converged and abs(compute_relative_duality_gap(model, X + 0.5, y, weights)) < 1e-6


def test_wide_sparse_rows_with_a_free_bias():
    X, y = make_sparse_documents(2)
    solver = jaxsmo.Auto().select_solver(CSVC(), Linear(), X.shape, is_sparse=True)
    model = fit(X, 2 * y - 1, kernel=Linear())
    assert isinstance(solver, CoordinateDescent) and model.converged
    assert compute_relative_duality_gap(model, X, 2 * y - 1, np.ones(len(y))) < 1e-3


def test_batched_one_vs_rest_matches_liblinear():
    X, y = make_sparse_documents(5)
    model = fit(X, y, svm=SQUARED_HINGE, kernel=Linear(), multiclass="ovr")
    expected = sklearn_svm.LinearSVC(C=2, **LIBLINEAR_OPTIONS).fit(X, y)
    np.testing.assert_allclose(model.w, expected.coef_, atol=2e-3)
    np.testing.assert_allclose(model.bias, expected.intercept_, atol=2e-3)
    stopped = fit(
        X,
        y,
        svm=SQUARED_HINGE,
        kernel=Linear(),
        multiclass="ovr",
        solver=CoordinateDescent(1e-3, 2),
        warn=False,
    )
    assert stopped.status == Status.STEP_LIMIT and stopped.objective < model.objective


@pytest.mark.parametrize("solver", [Newton(1e-6), CoordinateDescent(1e-6)], ids=get_type_name)
def test_tune_scores_match_liblinear(solver):
    X, y = make_samples(ROW_COUNT, task="regression")
    svm, folds = LINEAR_VARIANTS[-1], np.arange(ROW_COUNT) % 4
    grid = {"C": [0.01, 0.1]}
    search = jaxsmo.tune(
        X,
        y / 20,
        grid | {"epsilon": [0.01]},
        svm=svm,
        kernel=Linear(),
        solver=solver,
        folds=folds,
        metric="r2",
        refit=False,
    )
    for trial in search.trials:
        estimator = sklearn_svm.LinearSVR(
            C=trial.svm.C,
            epsilon=0.01,
            loss=svm.loss,
            fit_intercept=False,
            dual=True,
            **LIBLINEAR_OPTIONS,
        )
        expected = cross_val_score(estimator, X, y / 20, cv=PredefinedSplit(folds))
        np.testing.assert_allclose(trial.scores, expected, atol=1e-4)


@pytest.mark.parametrize("svm", LINEAR_VARIANTS[:3], ids=get_variant_name)
def test_gradients_match_finite_differences(svm):
    X, y = make_samples(40)

    def compute_loss(log_parameters):
        varied = CSVC(jnp.exp(log_parameters[0]), svm.loss, svm.bias)
        model = jaxsmo.train(
            X * jnp.exp(log_parameters[1]) + 0.5,
            y,
            svm=varied,
            kernel=Linear(),
            solver=Newton(1e-9),
        )
        return jnp.sum(jnp.tanh(model.w)) + model.bias + model.objective / 10

    with jax.enable_x64(True):
        value_and_grad, point = jax.jit(jax.value_and_grad(compute_loss)), np.array([-1.0, 0.0])
        differences = [
            (value_and_grad(point + h)[0] - value_and_grad(point - h)[0]) / 2e-5
            for h in 1e-5 * np.eye(2)
        ]
        np.testing.assert_allclose(value_and_grad(point)[1], differences, rtol=1e-3)


@pytest.mark.parametrize(
    "solver_class", [jaxsmo.SMO, jaxsmo.SimplifiedSMO, jaxsmo.Pegasos, jaxsmo.CuttingPlane]
)
def test_other_solvers_reject_squared_hinge(solver_class):
    with pytest.raises(InputError, match="cannot train.*squared_hinge.*newton"):
        fit(*make_samples(ROW_COUNT), svm=SQUARED_HINGE, kernel=Linear(), solver=solver_class())


def test_nonlinear_kernel_or_unknown_loss_is_rejected():
    with pytest.raises(InputError, match='bias="none" needs the linear kernel, not RBF'):
        fit(*make_samples(ROW_COUNT), svm=CSVC(bias="none"))
    for train in (fit, jaxsmo.train):
        with pytest.raises(ValueError, match='loss must be "hinge" or "squared_hinge"'):
            train(*make_samples(ROW_COUNT), svm=CSVC(loss="huber"), kernel=Linear())
